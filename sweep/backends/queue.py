"""Asking Slurm about a sweep's jobs, through squeue: sacct is off on many clusters."""

import shutil
import subprocess
from dataclasses import dataclass

from sweep.base.errors import SweepError
from sweep.base.files import digest
from sweep.store.sweep_folder import SweepStore


@dataclass(frozen=True)
class Queued:
    job_id: str
    state: str


def slurm(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SweepError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def job_name(store: SweepStore) -> str:
    """From the folder's place, so that a copy of it never takes the original's jobs for its own."""
    return f"ca-sweep-{digest(str(store.path.resolve()))[:10]}"


def queued(store: SweepStore) -> dict[str, Queued]:
    """By run id: the jobs that Slurm still has, waiting or running."""
    if not store.jobs() or not shutil.which("squeue"):
        return {}
    lines = slurm("squeue", "--noheader", "--all", "--array", f"--name={job_name(store)}", "--format=%i %T")
    states = dict(line.split() for line in lines.splitlines())
    jobs = store.jobs()  # read last, since a job may have submitted the next round and ended meanwhile
    return {run_id: Queued(job_id, states[job_id]) for run_id, job_id in jobs.items() if job_id in states}

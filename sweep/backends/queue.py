"""Asking Slurm about a sweep's jobs, through squeue: sacct is off on many clusters."""

import os
import shutil
import subprocess
import time
from dataclasses import dataclass

from sweep.base.errors import SweepError
from sweep.base.files import digest
from sweep.store.sweep_folder import SweepStore

ANSWER_SECONDS = 60
PAUSES = (1, 2, 4, 8, 15)  # seconds between tries: a busy controller often misses a request
FINAL = ("Invalid job id", "already", "pending execution")  # refusals that no further try would change


@dataclass(frozen=True)
class Queued:
    job_id: str
    state: str


def slurm(*command: str) -> str:
    """Raises SweepError if it gets no answer, which says nothing about the jobs."""
    # These variables filter what the commands see, and so would hide our jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    for pause in (*PAUSES, None):
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", env=environment, timeout=ANSWER_SECONDS
            )
        except subprocess.TimeoutExpired:
            cause = f"no answer in {ANSWER_SECONDS} s"
        else:
            if not done.returncode:
                return done.stdout
            cause = done.stderr.strip()
        if pause is None or any(words in cause for words in FINAL):
            break
        time.sleep(pause)
    raise SweepError(f"{command[0]} failed: {cause}")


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

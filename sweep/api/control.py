"""Looking at a sweep, and stopping it, from any terminal."""

import time
from contextlib import suppress
from dataclasses import dataclass

from sweep.backends import queue
from sweep.base.errors import SweepError
from sweep.store.run_folder import RunStatus
from sweep.store.sweep_folder import SweepStore

CANCEL_WAIT_SECONDS = 300
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 3, 20  # of Slurm


@dataclass(frozen=True)
class SweepStatus:
    runs: list[RunStatus]
    jobs: dict[str, queue.Queued]
    spent: float  # seconds
    budget: float | None  # hours
    rounds: dict[str, str]  # by baseline
    standings: list[dict[str, object]]


def status(store: SweepStore) -> SweepStatus:
    manifest = store.manifest()
    folders, rounds, variants = store.folders(manifest.runs), {}, []
    if manifest.settling:
        from sweep.report.collect import collect  # which loads pandas
        from sweep.report.compare import compare
        from sweep.report.settled import progress, standings

        comparison = compare(collect(store, manifest))
        rounds, variants = {group: progress(found) for group, found in comparison.rounds.items()}, standings(comparison)
        folders += [folder for folder in store.folders(store.runs_outside(manifest.runs)) if folder.is_running]
    statuses, budget = [folder.status() for folder in folders], manifest.config.get("budget")
    return SweepStatus(statuses, queue.queued(store), store.spent() or 0, budget, rounds, variants)


def cancel(store: SweepStore) -> bool:
    """Have every worker save and stop, wherever it runs, and wait for it. Returns whether any was at work."""
    folders = store.folders(store.manifest().runs)

    jobs = queue.queued(store)

    def is_active() -> bool:
        return store.is_held or any(folder.is_running for folder in folders) or bool(jobs)

    if not is_active():
        return False
    store.request_stop()  # it stays until the next `run`, so that a job which starts late sees it too
    deadline, pause = time.monotonic() + CANCEL_WAIT_SECONDS, FIRST_POLL_SECONDS
    while is_active():
        if time.monotonic() > deadline:
            raise SweepError(f"{store.path}: still at work after {CANCEL_WAIT_SECONDS} s. It stops at its next step.")
        if waiting := {job.job_id for job in jobs.values() if job.state in ("PENDING", "SUSPENDED")}:
            queue.slurm("scancel", *sorted(waiting))
        time.sleep(pause if jobs else 0.5)
        pause = min(2 * pause, LONGEST_POLL_SECONDS)
        with suppress(SweepError):  # no answer does not mean no job
            jobs = jobs and queue.queued(store)
    return True

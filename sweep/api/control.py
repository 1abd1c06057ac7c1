"""Looking at a sweep, and stopping it, from any terminal."""

import time
from dataclasses import dataclass

from sweep.backends import queue
from sweep.base.errors import SweepError
from sweep.store.run_folder import RunStatus
from sweep.store.sweep_folder import SweepStore

CANCEL_WAIT_SECONDS = 300


@dataclass(frozen=True)
class SweepStatus:
    runs: list[RunStatus]
    jobs: dict[str, queue.Queued]


def status(store: SweepStore) -> SweepStatus:
    return SweepStatus([folder.status() for folder in store.folders(store.manifest().runs)], queue.queued(store))


def cancel(store: SweepStore) -> bool:
    """Have every worker save and stop, wherever it runs, and wait for it. Returns whether any was at work."""
    folders = store.folders(store.manifest().runs)

    def is_active() -> bool:
        return store.is_held or any(folder.is_running for folder in folders) or bool(queue.queued(store))

    if not is_active():
        return False
    store.request_stop()  # it stays until the next `run`, so that a job which starts late sees it too
    deadline = time.monotonic() + CANCEL_WAIT_SECONDS
    while is_active():
        if time.monotonic() > deadline:
            raise SweepError(f"{store.path}: still at work after {CANCEL_WAIT_SECONDS} s. It stops at its next step.")
        if waiting := {job.job_id for job in queue.queued(store).values() if job.state in ("PENDING", "SUSPENDED")}:
            queue.slurm("scancel", *sorted(waiting))
        time.sleep(0.5)
    return True

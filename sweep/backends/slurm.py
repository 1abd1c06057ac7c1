"""Workers under Slurm, as the login node sees them."""

import pickle
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from sweep.backends import local, slurm_task
from sweep.backends.contract import Backend
from sweep.backends.monitor import TICK_SECONDS
from sweep.backends.queue import queued
from sweep.backends.submitting import executor_for, sbatch_variables, staged, submit
from sweep.base.errors import SweepError
from sweep.base.files import write_atomically
from sweep.config.spec import Run

QUEUE_POLL_SECONDS, ENDING_POLL_SECONDS = 30, 3


class SlurmBackend(Backend):
    outlives_caller = True

    def check(self) -> list[str]:
        executor_for(self.plan.config, self.plan.store)
        if not self.plan.left():
            return []
        notes = local.check(self.plan.job, self.plan.left(), None, self.monitor).notes
        applied, ignored = sbatch_variables(self.plan.config)
        if applied:
            notes.append(f"sbatch also takes {', '.join(sorted(applied))} from the environment.")
        if ignored:
            notes.append(f"The config and its defaults stand in place of {', '.join(ignored)} from the environment.")
        return notes

    def under_way(self) -> Collection[str]:
        return queued(self.plan.store)

    def start(self, runs: Sequence[Run]) -> None:
        plan = staged(self.plan)
        if plan.config.settle:
            write_atomically(plan.store.slurm_plan_file, pickle.dumps(plan))
        if runs:
            submit(slurm_task.work, plan, runs)

    def follow(self) -> None:
        """A stop ends the watching, not the jobs."""
        store, polled = self.plan.store, -float(QUEUE_POLL_SECONDS)

        def is_over() -> bool:
            nonlocal polled
            ending = store.stop_requested or all(folder.has_ended for folder in self.plan.folders)
            if time.monotonic() - polled > (ENDING_POLL_SECONDS if ending else QUEUE_POLL_SECONDS):
                is_queued = True
                with suppress(SweepError):  # no answer does not mean no job
                    is_queued = bool(queued(store))
                if self.plan.config.settle:
                    self.plan = self.plan.covering(store.manifest())
                if not is_queued:
                    return True
                polled = time.monotonic()
            time.sleep(TICK_SECONDS)
            return self.monitor.stopping

        self.monitor.wait_until(is_over)
        if not self.monitor.stopping and not self.plan.left():
            store.remove_jobs()  # their scripts hold the folder's path

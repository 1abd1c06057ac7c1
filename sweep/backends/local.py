"""Training on this machine."""

from collections.abc import Collection, Sequence
from functools import partial

from sweep.backends import queue, tasks
from sweep.backends.contract import Backend
from sweep.backends.host import in_host, in_worker
from sweep.backends.monitor import Monitor
from sweep.backends.supervisor import supervise
from sweep.base.errors import InputError
from sweep.config.spec import Run
from sweep.planning.cutting import cut_and_fill
from sweep.planning.job import Checked, Job, Share


class Local(Backend):
    def check(self) -> list[str]:
        plan, store = self.plan, self.plan.store
        if store.exists:
            with store.hold():  # before the checks, which would disturb a GPU that is at work
                if queue.queued(store):
                    raise InputError(
                        f"{store.path} is busy: it has Slurm jobs. Pass --backend slurm, or cancel it first."
                    )
        checked = check(plan.job, plan.left(), plan.config.device, self.monitor) if plan.left() else Checked([], [])
        self._devices = checked.devices
        return checked.notes

    def under_way(self) -> Collection[str]:
        return ()

    def start(self, runs: Sequence[Run]) -> None:
        shares = cut_and_fill(self.plan.job, runs, self.plan.ahead(), len(self._devices))
        execute(self.plan.job, shares, self._devices, self.monitor)

    def follow(self) -> None:
        """Its work ends with `start`."""


def check(job: Job, runs: Sequence[Run], device: str | None, monitor: Monitor | None = None) -> Checked:
    """Refuse what cannot train."""
    return in_worker(partial(tasks.check, job, [run.spec for run in runs], device), monitor)


def execute(job: Job, shares: Sequence[Share], devices: Sequence[str], monitor: Monitor) -> None:
    in_host(partial(supervise, job, shares, devices), monitor)

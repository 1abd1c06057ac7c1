"""What a backend does for `run`, in the order of its methods."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from sweep.backends.monitor import Monitor
from sweep.config.spec import Run
from sweep.planning.plan import Plan


class Backend(ABC):
    outlives_caller = False

    def __init__(self, plan: Plan, monitor: Monitor) -> None:
        self.plan, self.monitor = plan, monitor

    @abstractmethod
    def check(self) -> list[str]:
        """Refuse what cannot train, before anything is written. Returns what the user should know of the rest."""

    @abstractmethod
    def under_way(self) -> Collection[str]:
        """The ids of the runs that it has been given before, and still has."""

    @abstractmethod
    def start(self, runs: Sequence[Run]) -> None:
        """The folder is held until this returns. If the backend outlives its caller, it starts later rounds itself."""

    @abstractmethod
    def follow(self) -> None:
        """Return when no work is left, or when the monitor stops."""

"""Progress, while a dataset is scanned and while a sweep trains."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Self

from sweep.api.board import Board
from sweep.api.wording import STATUS_HEADER, duration, status_cells, tally
from sweep.base.columns import columns
from sweep.base.phrases import first_few
from sweep.data.scan import OnProgress
from sweep.planning.cutting import tasks_of
from sweep.planning.plan import Plan
from sweep.planning.shares import Task
from sweep.store.run_folder import RunStatus

MAX_NAMED = 10


@contextmanager
def scan_progress() -> Iterator[OnProgress]:
    shown = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > (0.2 if board.is_live else 5):
            shown = time.monotonic()
            (board.show if board.is_live else board.note)(f"Scanning images: {done:,} of {total:,}")

    with closing(Board()) as board:
        yield update


class Watch:
    """The view of a sweep at work: a live table where one can be drawn, and a line for each change elsewhere."""

    def __init__(self, plan: Callable[[], Plan], is_stopping: Callable[[], bool]) -> None:
        """`plan` gives that of the current round."""
        self._current, self._is_stopping, self._board = plan, is_stopping, Board()
        self._said_stopping = False
        self._said_eager: set[str] = set()
        self._statuses: dict[str, RunStatus] = {}
        self._take_up(plan())

    def _take_up(self, plan: Plan) -> None:
        self._plan, known = plan, self._statuses
        self._statuses = {f.run.run_id: known.get(f.run.run_id) or f.status() for f in plan.folders}
        self._tasks: list[Task] = []
        self._first: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._board.close()

    def tick(self) -> None:
        if self._is_stopping() and not self._said_stopping:
            self._said_stopping = True
            self._board.note("Saving and stopping. Ctrl-C again stops at once, and keeps the last checkpoints.")
        if (plan := self._current()) is not self._plan and plan.runs != self._plan.runs:
            self._take_up(plan)
            if left := [run.label for run in plan.left()]:
                self._board.note(f"The next round trains {first_few(left, MAX_NAMED)}.")
        changed = []
        for folder in self._plan.folders:
            before = self._statuses[folder.run.run_id]
            if before.state != "done":
                now = self._statuses[folder.run.run_id] = folder.status()
                changed += [now] if (now.state, now.epochs_done) != (before.state, before.epochs_done) else []
                self._say_if_eager(now)
        if self._board.is_live:
            self._board.show(self._view())
            return
        for status in changed:
            label, state, *cells = status_cells(status)
            facts = [
                f"{title[0].lower()}{title[1:]} {cell}"
                for title, cell in zip(STATUS_HEADER[2:], cells, strict=True)
                if cell
            ]
            self._board.note(f"{label}: {', '.join([state, *facts])}" + (f": {status.cause}" if status.cause else ""))

    def _say_if_eager(self, status: RunStatus) -> None:
        why = status.progress.why_eager if status.progress and status.state == "running" else None
        if why and status.run.run_id not in self._said_eager:
            self._said_eager.add(status.run.run_id)
            self._board.note(f"{status.run.label}: training without CUDA graphs, because {why}")

    def _view(self) -> str:
        statuses = list(self._statuses.values())
        room = max(self._board.height - 6, 3)
        urgency = ("running", "failed", "interrupted", "pending", "done")
        shown = statuses if len(statuses) <= room else sorted(statuses, key=lambda s: urgency.index(s.state))[:room]
        lines = columns(STATUS_HEADER, map(status_cells, shown), (0, 1))
        return "\n".join([*lines, "", tally(statuses) + self._time_left(statuses)])

    def _time_left(self, statuses: Sequence[RunStatus]) -> str:
        """From how fast the work left, weighted by each run's cost, has been shrinking."""
        self._tasks = self._tasks or tasks_of(self._plan.job, self._plan.runs)
        left = sum(
            task.cost * (1 - (s.progress.step / s.progress.steps if s.progress else 0))
            for s, task in zip(statuses, self._tasks, strict=True)
            if s.state not in ("done", "failed")
        )
        if self._first is None and any(s.state == "running" and s.progress for s in statuses):
            self._first = time.monotonic(), left
        if self._first is None or left >= self._first[1]:
            return ""
        where = " in this round" if self._plan.config.settle else ""
        return f"; about {duration(left * (time.monotonic() - self._first[0]) / (self._first[1] - left))} left{where}"

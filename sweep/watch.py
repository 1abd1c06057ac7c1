"""Progress on standard error, while a dataset is scanned and while a sweep trains."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.live import Live
from rich.text import Text

from sweep import costs
from sweep.data.scan import OnProgress
from sweep.display import STATUS_HEADER, columns, duration, error_console, status_cells, tally
from sweep.plan import Plan
from sweep.store import RunStatus


@contextmanager
def scan_progress() -> Iterator[OnProgress]:
    console, shown = error_console(), time.monotonic()
    live = Live(console=console, auto_refresh=False, transient=True)

    def update(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > (0.2 if console.is_terminal else 5):
            shown, text = time.monotonic(), f"Scanning images: {done:,} of {total:,}"
            if console.is_terminal:
                live.start()
                live.update(text, refresh=True)
            else:
                console.print(text)

    try:
        yield update
    finally:
        live.stop()


class Watch:
    """The view of a sweep at work: a live table on a terminal, and a line for each change elsewhere."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._console = plan, error_console()
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._statuses = {folder.run.run_id: folder.status() for folder in plan.folders}
        self._said_stopping = False
        self._said_eager: set[str] = set()
        self._first: tuple[float, float] | None = None

    def __enter__(self) -> Callable[[bool], None]:
        if self._console.is_terminal:
            self._live.start()
        return self._tick

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def _tick(self, stopping: bool) -> None:
        if stopping and not self._said_stopping:
            self._said_stopping = True
            self._console.print("Saving and stopping. Ctrl-C again stops at once, and keeps the last checkpoints.")
        changed = []
        for folder in self._plan.folders:
            before = self._statuses[folder.run.run_id]
            if before.state != "done":
                now = self._statuses[folder.run.run_id] = folder.status()
                changed += [now] if (now.state, now.epochs_done) != (before.state, before.epochs_done) else []
                self._say_if_eager(now)
        if self._console.is_terminal:
            self._live.update(self._view(), refresh=True)
            return
        for status in changed:
            label, state, *cells = status_cells(status)
            facts = [
                f"{title[0].lower()}{title[1:]} {cell}"
                for title, cell in zip(STATUS_HEADER[2:], cells, strict=True)
                if cell
            ]
            self._console.print(
                f"{label}: {', '.join([state, *facts])}" + (f": {status.cause}" if status.cause else "")
            )

    def _say_if_eager(self, status: RunStatus) -> None:
        why = status.progress.why_eager if status.progress and status.state == "running" else None
        if why and status.run.run_id not in self._said_eager:
            self._said_eager.add(status.run.run_id)
            self._console.print(f"{status.run.label}: training without CUDA graphs, because {why}")

    def _view(self) -> Text:
        statuses = list(self._statuses.values())
        room = max(self._console.height - 6, 3)
        urgency = ("running", "failed", "interrupted", "pending", "done")
        shown = statuses if len(statuses) <= room else sorted(statuses, key=lambda s: urgency.index(s.state))[:room]
        lines = columns(STATUS_HEADER, map(status_cells, shown), (0, 1))
        view = Text("\n".join([*lines, "", tally(statuses) + self._time_left(statuses)]), no_wrap=True)
        view.stylize("bold", 0, len(lines[0]))
        return view

    def _time_left(self, statuses: Sequence[RunStatus]) -> str:
        """From how fast the work left, weighted by each run's cost, has been shrinking."""
        left = sum(
            costs.relative_times(s.run.spec)[0] * (1 - (s.progress.step / s.progress.steps if s.progress else 0))
            for s in statuses
            if s.state not in ("done", "failed")
        )
        if self._first is None and any(s.state == "running" and s.progress for s in statuses):
            self._first = time.monotonic(), left
        if self._first is None or left >= self._first[1]:
            return ""
        return f"; about {duration(left * (time.monotonic() - self._first[0]) / (self._first[1] - left))} left"

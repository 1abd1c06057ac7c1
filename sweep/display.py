"""What the commands show. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from sweep import costs

if TYPE_CHECKING:
    from sweep.control import SweepStatus
    from sweep.estimate import Estimate
    from sweep.plan import Plan
    from sweep.report.compare import Comparison
    from sweep.store import RunStatus

GB = 1e9
MAX_CLASSES_SHOWN = 20


def _console() -> Console:
    """For standard error. Users' text is never read as markup."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(*lines: str) -> None:
    print(*lines, sep="\n")


def note(text: str) -> None:
    _console().print(text)


def _columns(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int]) -> list[str]:
    """Aligned lines at their full width: a number that is cut short or folded is easily misread."""
    table = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        pairs = enumerate(zip(cells, gaps, strict=True))
        return "  ".join(cell + gap if column in text_columns else gap + cell for column, (cell, gap) in pairs).rstrip()

    return [line(header), line(["-" * width for width in widths]), *map(line, table[1:])]


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def scan_progress() -> Iterator[Callable[[int, int], None]]:
    console = _console()
    shown = time.monotonic()
    drawn = False

    def update(done: int, total: int) -> None:
        nonlocal shown, drawn
        if time.monotonic() - shown > (0.2 if console.is_terminal else 5):
            shown, drawn = time.monotonic(), True
            console.file.write(f"Scanning images: {done:,} of {total:,}" + ("\r" if console.is_terminal else "\n"))

    yield update
    if drawn and console.is_terminal:
        console.file.write("\r\x1b[K")


def introduction(plan: Plan) -> str:
    config, data, recipes = plan.config, plan.data, [run.spec.train for run in plan.runs]
    starts = {
        "from pretrained weights" if r.pretrained else "from scratch (--pretrained changes that)" for r in recipes
    }
    settings = (
        f"{key} {'/'.join(map(str, sorted({getattr(r, key) for r in recipes})))}"
        for key in ("epochs", "imgsz", "batch")
    )
    lines = [
        f"Training {' and '.join(sorted(starts))}, with no early stopping: {', '.join(settings)}.",
        f"{len(plan.runs)} runs, {len(plan.left())} to train, in {plan.store.path}",
        f"Data: {config.data} ({data.format}, {len(data.names)} classes)",
    ]
    for name, split in data.splits.items():
        ignored = f", of them {sum(split.crowd_by_size):,} ignored regions" if any(split.crowd_by_size) else ""
        classes = [f"{label} {count:,}" for label, count in zip(data.names, split.by_class, strict=True)]
        lines += [
            f"  {name}: {split.images:,} images ({split.background:,} without boxes), {sum(split.by_size):,} boxes "
            f"({'/'.join(map(str, split.by_size))} small/medium/large{ignored})",
            f"    {', '.join(classes[:MAX_CLASSES_SHOWN])}{', ...' * (len(classes) > MAX_CLASSES_SHOWN)}",
        ]
    return "\n".join([*lines, *(f"  {text}" for text in data.notes), *plan.changes])


def _run_json(status: RunStatus) -> dict[str, Any]:
    return {"run_id": status.run.run_id, "label": status.run.label, "state": status.state, **status.run.axes()}


def show_plan(plan: Plan, estimate: Estimate | None, *, as_json: bool) -> None:
    statuses = [folder.status() for folder in plan.folders]
    kept, peak = estimate.disk_bytes if estimate else plan.disk_bytes()
    if as_json:
        summary = {"dataset": plan.data.model_dump(), "changes": plan.changes, "disk_bytes": peak}
        timing = (
            {"estimate": {"hours": estimate.seconds / 3600, "memory_bytes": estimate.memory_bytes}} if estimate else {}
        )
        print(json.dumps({"runs": [*map(_run_json, statuses)], **summary, **timing}))
        return
    say(introduction(plan) + "\n")
    rows = [
        [
            *(status.run.label, status.run.run_id, status.state),
            *(f"{value:.1f}" for value in costs.stock_size(status.run.spec)),
            f"{costs.training_pflop(status.run.spec, plan.data):,.3f}",
        ]
        for status in statuses
    ]
    say(*_columns(["Run", "Id", "State", "≈ Params (M)", "≈ GFLOPs", "≈ Training PFLOP"], rows, (0, 1, 2)))
    say(f"\nDisk: about {kept / GB:.2f} GB of weights to keep, and up to {peak / GB:.2f} GB with checkpoints.")
    if estimate:
        say(f"Time: about {_duration(estimate.seconds)} ({estimate.seconds / 3600:,.2f} hours) on {estimate.devices}.")
        gpu = f", and {estimate.gpu_bytes / GB:.1f} GB on each GPU" if estimate.gpu_bytes else ""
        say(f"Memory: about {estimate.memory_bytes / GB:.1f} GB{gpu}.")
    elif plan.left():
        say("--estimate times a few real steps, and predicts hours and memory.")


def _status_cells(status: RunStatus) -> list[str]:
    live = status.progress if status.state == "running" else None
    return [
        status.run.label,
        status.state,
        f"{status.epochs_done}/{status.run.spec.train.epochs}",
        "" if status.loss is None else f"{status.loss:.3f}",
        "" if status.map is None else f"{100 * status.map:.2f}",
        f"{live.images_per_second:,.1f}" if live and live.images_per_second else "",
        _duration(live.seconds_left) if live and live.seconds_left is not None else "",
    ]


STATUS_HEADER = ("Run", "State", "Epoch", "Loss", "mAP50-95", "Images/s", "Time left")


def _tally(statuses: Sequence[RunStatus]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(status.state for status in statuses).items())


def show_status(sweep: SweepStatus, *, as_json: bool) -> None:
    jobs = [sweep.jobs.get(status.run.run_id) for status in sweep.runs]
    if as_json:
        runs = [
            _run_json(status)
            | {"epochs_done": status.epochs_done, "map": status.map, "cause": status.cause}
            | {"job_id": job and job.job_id, "queue_state": job and job.state}
            for status, job in zip(sweep.runs, jobs, strict=True)
        ]
        print(json.dumps({"runs": runs}))
        return
    extra = ["Job"] if sweep.jobs else []
    rows = [
        _status_cells(status) + [f"{job.job_id} {job.state}" if job else ""] * len(extra)
        for status, job in zip(sweep.runs, jobs, strict=True)
    ]
    say(*_columns([*STATUS_HEADER, *extra], rows, (0, 1, len(STATUS_HEADER))))
    say("\n".join(["", _tally(sweep.runs), *(f"{s.run.label} failed: {s.cause}" for s in sweep.runs if s.cause)]))


class Watch:
    """The view of a sweep at work: a live table on a terminal, and a line for each change elsewhere."""

    def __init__(self, plan: Plan) -> None:
        from rich.live import Live

        self._plan, self._console = plan, _console()
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._statuses = {folder.run.run_id: folder.status() for folder in plan.folders}
        self._said_stopping = False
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
        if self._console.is_terminal:
            self._live.update(self._view(), refresh=True)
            return
        for status in changed:
            label, state, *cells = _status_cells(status)
            facts = [
                f"{title[0].lower()}{title[1:]} {cell}"
                for title, cell in zip(STATUS_HEADER[2:], cells, strict=True)
                if cell
            ]
            self._console.print(
                f"{label}: {', '.join([state, *facts])}" + (f": {status.cause}" if status.cause else "")
            )

    def _view(self) -> Text:
        statuses = list(self._statuses.values())
        room = max(self._console.height - 6, 3)
        urgency = ("running", "failed", "interrupted", "pending", "done")
        shown = statuses if len(statuses) <= room else sorted(statuses, key=lambda s: urgency.index(s.state))[:room]
        lines = _columns(STATUS_HEADER, map(_status_cells, shown), (0, 1))
        view = Text("\n".join([*lines, "", _tally(statuses) + self._time_left(statuses)]), no_wrap=True)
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
        return f"; about {_duration(left * (time.monotonic() - self._first[0]) / (self._first[1] - left))} left"


def show_answer(comparison: Comparison, folder: str) -> None:
    from sweep.report.answer import answer
    from sweep.report.document import Bullets, Command
    from sweep.report.method import mixed_conditions
    from sweep.report.tables import main_table

    table = main_table(comparison)
    say(table.caption)
    say(*_columns(table.header, table.rows, table.text_columns))
    for block in [*answer(comparison, folder), *mixed_conditions(comparison.sweep)]:
        if isinstance(block, Command):
            say(f"  {block.text}")
        else:
            say("\n" + ("\n".join(block.items) if isinstance(block, Bullets) else str(block)))
    say(f"\nReport: {comparison.sweep.store.report_file}")

"""What the commands show. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console

from sweep import costs
from sweep.phrases import first_few, quoted

if TYPE_CHECKING:
    from sweep.control import SweepStatus
    from sweep.estimate import Estimate
    from sweep.plan import Plan
    from sweep.report.compare import Comparison
    from sweep.store import RunStatus

GB = 1e9
MAX_CLASSES_SHOWN = 20


def error_console() -> Console:
    """For standard error. Users' text is never read as markup."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(*lines: str) -> None:
    print(*lines, sep="\n")


def note(text: str) -> None:
    error_console().print(text)


def columns(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int]) -> list[str]:
    """Aligned lines at their full width. rich's Table cuts or folds a number to fit, which is easily misread."""
    table = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        pairs = enumerate(zip(cells, gaps, strict=True))
        return "  ".join(cell + gap if column in text_columns else gap + cell for column, (cell, gap) in pairs).rstrip()

    return [line(header), line(["-" * width for width in widths]), *map(line, table[1:])]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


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
            f"    {first_few(classes, MAX_CLASSES_SHOWN)}",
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
    say(*columns(["Run", "Id", "State", "≈ Params (M)", "≈ GFLOPs", "≈ Training PFLOP"], rows, (0, 1, 2)))
    say(f"\nDisk: about {kept / GB:.2f} GB of weights to keep, and up to {peak / GB:.2f} GB with checkpoints.")
    if estimate:
        say(f"Time: about {duration(estimate.seconds)} ({estimate.seconds / 3600:,.2f} hours) on {estimate.devices}.")
        gpu = f", and {estimate.gpu_bytes / GB:.1f} GB on each GPU" if estimate.gpu_bytes else ""
        say(f"Memory: about {estimate.memory_bytes / GB:.1f} GB{gpu}.")
    elif plan.left():
        say("--estimate times a few real steps, and predicts hours and memory.")


def status_cells(status: RunStatus) -> list[str]:
    live = status.progress if status.state == "running" else None
    return [
        status.run.label,
        status.state,
        f"{status.epochs_done}/{status.run.spec.train.epochs}",
        "" if status.loss is None else f"{status.loss:.3f}",
        "" if status.map is None else f"{100 * status.map:.2f}",
        f"{live.images_per_second:,.1f}" if live and live.images_per_second else "",
        duration(live.seconds_left) if live and live.seconds_left is not None else "",
    ]


STATUS_HEADER = ("Run", "State", "Epoch", "Loss", "mAP50-95", "Images/s", "Time left")


def tally(statuses: Sequence[RunStatus]) -> str:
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
        status_cells(status) + [f"{job.job_id} {job.state}" if job else ""] * len(extra)
        for status, job in zip(sweep.runs, jobs, strict=True)
    ]
    say(*columns([*STATUS_HEADER, *extra], rows, (0, 1, len(STATUS_HEADER))))
    say("\n".join(["", tally(sweep.runs), *(f"{s.run.label} failed: {s.cause}" for s in sweep.runs if s.cause)]))


def show_answer(comparison: Comparison) -> None:
    from sweep.report.answer import answer
    from sweep.report.document import Bullets, Command
    from sweep.report.method import eager_runs, mixed_conditions
    from sweep.report.tables import main_table

    table = main_table(comparison)
    say(table.caption)
    say(*columns(table.header, table.rows, table.text_columns))
    sweep = comparison.sweep
    for block in [*answer(comparison, quoted(sweep.store.path)), *mixed_conditions(sweep), *eager_runs(sweep)]:
        if isinstance(block, Command):
            say(f"  {block.text}")
        else:
            say("\n" + ("\n".join(block.items) if isinstance(block, Bullets) else str(block)))
    say(f"\nReport: {comparison.sweep.store.report_file}")

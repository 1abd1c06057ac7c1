"""A plan and the state of runs, in words that a terminal and a notebook share."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sweep.base.phrases import first_few
from sweep.planning.plan import Plan
from sweep.store.run_folder import RunStatus

MAX_CLASSES_SHOWN = 20
STATUS_HEADER = ("Run", "State", "Epoch", "Loss", "mAP50-95", "Images/s", "Time left")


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
    if any(change.start == "random" for run in plan.runs for change in run.spec.changes):
        lines.insert(
            1, "  Gates start at random, which is measured along with them (train.gate_init=identity avoids that)."
        )
    for name, split in data.splits.items():
        ignored = f", of them {sum(split.crowd_by_size):,} ignored regions" if any(split.crowd_by_size) else ""
        classes = [f"{label} {count:,}" for label, count in zip(data.names, split.by_class, strict=True)]
        lines += [
            f"  {name}: {split.images:,} images ({split.background:,} without boxes), {sum(split.by_size):,} boxes "
            f"({'/'.join(map(str, split.by_size))} small/medium/large{ignored})",
            f"    {first_few(classes, MAX_CLASSES_SHOWN)}",
        ]
    return "\n".join([*lines, *(f"  {text}" for text in data.notes), *plan.notes])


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


def tally(statuses: Sequence[RunStatus]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(status.state for status in statuses).items())


def run_facts(status: RunStatus) -> dict[str, Any]:
    return {"run_id": status.run.run_id, "label": status.run.label, "state": status.state, **status.run.axes()}

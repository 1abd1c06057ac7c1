"""A plan and the state of runs, in words that a terminal and a notebook share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sweep.base.phrases import first_few
from sweep.config.changes import Replace
from sweep.store.records import Audit
from sweep.store.run_folder import RunStatus

if TYPE_CHECKING:  # `status` needs no planning, which loads NumPy
    from sweep.planning.plan import Plan

MAX_CLASSES_SHOWN = 20
STATUS_HEADER = ("Run", "State", "Epoch", "Loss", "mAP50-95", "Images/s", "Time left")


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def introduction(plan: Plan) -> str:
    recipes = [run.spec.recipe for run in plan.runs]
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
    ]
    if any(change.start == "random" for run in plan.runs for change in run.spec.inserts):
        lines.insert(
            1, "  Gates start at random, which is measured along with them (train.gate_init=identity avoids that)."
        )
    lines += [line for path, data in plan.datasets.items() for line in _data_lines(path, data)]
    return "\n".join([*lines, *plan.notes])


def _data_lines(path: str, data: Audit) -> list[str]:
    lines = [f"Data: {path} ({data.format}, {len(data.names)} classes)"]
    for name, split in data.splits.items():
        ignored = f", of them {sum(split.crowd_by_size):,} ignored regions" if any(split.crowd_by_size) else ""
        classes = [f"{label} {count:,}" for label, count in zip(data.names, split.by_class, strict=True)]
        lines += [
            f"  {name}: {split.images:,} images ({split.background:,} without boxes), {sum(split.by_size):,} boxes "
            f"({'/'.join(map(str, split.by_size))} small/medium/large{ignored})",
            f"    {first_few(classes, MAX_CLASSES_SHOWN)}",
        ]
    return [*lines, *(f"  {text}" for text in data.notes)]


def model_lines(plan: Plan) -> list[str]:
    """The layers that each placement means, and the call that makes each of a user's modules."""
    sources, specs = plan.job.sources, [run.spec for run in plan.runs if run.spec.seed == plan.config.grid.seed[0]]
    lines = []
    for spec in specs:
        model, named = spec.network.model, sources.blueprints[spec.network].named
        lines += [f"Placement {c.placement} in {model}: after layers {named(c.layers)}" for c in spec.inserts]
        lines += [f"{c.new} in {model}: in place of layers {named(c.layers)}" for c in spec.of_kind(Replace)]
    for user in (sources.modules[module] for spec in specs for module in spec.modules):
        beside = f", with {', '.join([*user.texts][1:])} from beside it" if len(user.texts) > 1 else ""
        lines.append(f"{user.file.name} is called as {user.name}({user.call}){beside}")
    return list(dict.fromkeys(lines))


def status_cells(status: RunStatus) -> list[str]:
    live = status.progress if status.state == "running" else None
    return [
        status.run.label,
        status.state,
        f"{status.epochs_done}/{status.run.spec.recipe.epochs}",
        "" if status.loss is None else f"{status.loss:.3f}",
        "" if status.map is None else f"{100 * status.map:.2f}",
        f"{live.images_per_second:,.1f}" if live and live.images_per_second else "",
        duration(live.seconds_left) if live and live.seconds_left is not None else "",
    ]


def tally(statuses: Sequence[RunStatus]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(status.state for status in statuses).items())


def run_facts(status: RunStatus) -> dict[str, Any]:
    return {"run_id": status.run.run_id, "label": status.run.label, "state": status.state, **status.run.axes()}

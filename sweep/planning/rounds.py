"""The runs that `--settle` asks for next. They follow from the folder's scores alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from sweep.config.spec import Run, RunSpec
from sweep.report.collect import collect
from sweep.report.compare import arrange
from sweep.report.courses import Rounds
from sweep.store.records import Manifest
from sweep.store.sweep_folder import SweepStore

MOST_AHEAD = 64  # seeds


def next_round(manifest: Manifest, store: SweepStore) -> tuple[Manifest, list[list[Run]]]:
    """A manifest that covers the rounds so far and the next, and seed by seed the runs that may follow.

    What was trained ahead and is not needed stays out of it, so that tables do not depend on the number of devices.
    """
    stored = {run.spec: run.run_id for run in (*store.runs_outside(manifest.runs), *manifest.runs)}
    at_seed = partial(_at_seed, stored)
    variants = {_variant(run.spec): run for run in manifest.runs}
    covered = {run.run_id for run in manifest.runs}
    ahead = [
        at_seed(variants[_variant(spec)], spec.seed)
        for spec, run_id in stored.items()
        if run_id not in covered and _variant(spec) in variants
    ]
    widened = manifest.model_copy(update={"runs": (*manifest.runs, *ahead), "aside": (*manifest.aside, *_ids(ahead))})
    groups = list(arrange(collect(store, widened)).rounds.values())
    settled = {group.variants[0].spec.group for group in groups}
    runs = [run for run in manifest.runs if run.spec.group not in settled]
    asked = set(_ids(manifest.asked))
    for group in groups:
        for variant, count in zip(group.variants, group.course.seeds, strict=True):
            wanted = [at_seed(variant.run, seed) for seed in group.settling.first_seeds(count)]
            asked.update(_ids(wanted) if variant.is_asked and manifest.config.get("settle") else ())
            ended = {*variant.done, *variant.failures}
            runs += [run for run in wanted if run.run_id in asked or run.spec.seed in ended]
    runs = _in_order(runs, [*variants])
    aside = tuple(run_id for run_id in _ids(runs) if run_id not in asked)
    following = _following(groups, at_seed) if manifest.config.get("settle") else []
    return manifest.model_copy(update={"runs": tuple(runs), "aside": aside}), following


def _variant(spec: RunSpec) -> object:
    return spec.group, spec.changes


def _ids(runs: Sequence[Run]) -> list[str]:
    return [run.run_id for run in runs]


def _at_seed(stored: dict[RunSpec, str], run: Run, seed: int) -> Run:
    spec = run.spec.model_copy(update={"seed": seed})
    return run.model_copy(update={"spec": spec, "run_id": stored.get(spec) or spec.new_id()})


def _in_order(runs: list[Run], variants: list[object]) -> list[Run]:
    """Round by round."""
    rank, seen, places = {variant: index for index, variant in enumerate(variants)}, Counter[int](), {}
    for run in runs:
        seen[variant := rank[_variant(run.spec)]] += 1
        places[run.run_id] = seen[variant], variant
    return sorted(runs, key=lambda run: places[run.run_id])


def _following(groups: list[Rounds], at_seed: Callable[[Run, int], Run]) -> list[list[Run]]:
    open_variants = [
        (group.variants[row].run, group.settling.first_seeds(count + MOST_AHEAD)[count:])
        for group in groups
        if 0 not in group.design.ended
        for row in group.course.waiting
        for count in [group.course.seeds[row]]
    ]
    depth = max(MOST_AHEAD // len(open_variants), 1) if open_variants else 0
    return [[at_seed(run, seeds[step]) for run, seeds in open_variants] for step in range(depth)]

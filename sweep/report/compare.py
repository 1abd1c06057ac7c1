"""Each variant against its reference, with a verdict that holds over the whole sweep."""

from dataclasses import dataclass, field

import numpy as np

from sweep.base.errors import InputError
from sweep.base.phrases import suggest
from sweep.config.metrics import METRICS
from sweep.report.collect import Measure, Sweep, Variant, score
from sweep.stats.differences import ALPHA, Blocks, Estimate, detectable_gain, holm, seeds_needed

BETTER, WORSE, UNDETECTED = "better", "worse", "no detectable difference"
ONE_POINT = 0.01


@dataclass(eq=False)
class Row:
    variant: Variant
    reference: Variant | None
    seeds: list[int]  # those that both sides have, or else its own
    differences: dict[str, Estimate | None] = field(default_factory=dict)
    p_holm: dict[str, float | None] = field(default_factory=dict)

    def values(self, measure: Measure) -> list[float]:
        values = self.variant.values(measure, self.seeds)
        return values[~np.isnan(values)].tolist()

    def mean(self, measure: Measure) -> float | None:
        return float(np.mean(values)) if (values := self.values(measure)) else None

    def std(self, measure: Measure) -> float | None:
        return float(np.std(values, ddof=1)) if len(values := self.values(measure)) > 1 else None

    def verdict(self, metric: str = "map") -> str | None:
        p, difference = self.p_holm.get(metric), self.differences.get(metric)
        if p is None or difference is None:
            return None
        return UNDETECTED if p >= ALPHA else BETTER if difference.value > 0 else WORSE

    @property
    def gain(self) -> Estimate | None:
        return self.differences.get("map")


@dataclass(frozen=True)
class Outlook:
    """What a comparison without a detectable difference could have shown, and what would settle one point."""

    detectable: float
    seeds: int | None
    hours: float | None


@dataclass(frozen=True)
class Comparison:
    sweep: Sweep
    groups: dict[str, list[Row]]
    against: str | None

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.groups.values() for row in rows]

    @property
    def count(self) -> int:
        return sum(row.reference is not None for row in self.rows)

    def leader(self, group: str) -> Row | None:
        """The variant furthest ahead of its reference."""
        gains = {row: row.gain.value for row in self.groups[group] if row.gain}
        return max(gains, key=gains.__getitem__, default=None)

    def outlook(self, row: Row) -> Outlook | None:
        if row.verdict() != UNDETECTED or not row.gain or not row.gain.error:
            return None
        rows = self.groups[row.variant.run.group_label]
        seeds = seeds_needed(row.gain, ONE_POINT, len(rows), self.count)
        seconds_a_seed = sum(other.mean(lambda done: done.result.seconds) or 0 for other in rows)
        hours = None if seeds is None else (seeds - row.gain.seeds) * seconds_a_seed / 3600
        return Outlook(detectable_gain(row.gain.error, row.gain.degrees, self.count), seeds, hours)


def blocks(variants: list[Variant], measure: Measure, seeds: list[int]) -> Blocks:
    return Blocks(np.array([variant.values(measure, seeds) for variant in variants]))


def compare(sweep: Sweep, against: str | None = None) -> Comparison:
    groups = {}
    for name, variants in sweep.groups.items():
        models = {metric: blocks(variants, score(metric), sweep.seeds) for metric in METRICS}
        groups[name] = [_row(variant, _reference(variant, variants, against)) for variant in variants]
        for index, row in enumerate(groups[name]):
            if row.reference:
                other = variants.index(row.reference)
                row.differences = {metric: model.difference(index, other) for metric, model in models.items()}
    comparison = Comparison(sweep, groups, against)
    compared = [row for row in comparison.rows if row.reference]
    if against and not compared:
        names = list(dict.fromkeys(row.variant.name for row in comparison.rows))
        raise InputError(
            f"--against {against}: no such variant.{suggest(against, names)} There are: {', '.join(names)}."
        )
    for metric in METRICS:
        p_values = [difference.p if (difference := row.differences[metric]) else None for row in compared]
        for row, p in zip(compared, holm(p_values), strict=True):
            row.p_holm[metric] = p
    return comparison


def _row(variant: Variant, reference: Variant | None) -> Row:
    shared = [seed for seed in variant.done if reference and seed in reference.done]
    return Row(variant, reference, shared or list(variant.done))


def _reference(variant: Variant, group: list[Variant], against: str | None) -> Variant | None:
    """`against` is a variant's name or label, or an attention, which stands for its variant of the same ratio."""
    named = [other for other in group if against in (other.name, other.run.variant_label)] if against else group[:1]
    twin = variant.run.axes() | {"attention": against}
    alike = (other for other in group if other.run.axes() | {"seed": twin["seed"]} == twin)
    found = named[0] if named else next(alike, None)
    return None if found is variant else found

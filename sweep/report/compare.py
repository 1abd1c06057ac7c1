"""Each variant against its reference, with a verdict that holds over the whole sweep."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from sweep.base.errors import InputError
from sweep.base.phrases import suggest
from sweep.config.metrics import METRICS
from sweep.report.collect import Measure, Sweep, Variant, last_score, score, score_on_test
from sweep.report.courses import Rounds, rounds_of
from sweep.stats.correction import Correction
from sweep.stats.differences import ALPHA, ONE_POINT, Blocks, BySeed, Estimate, has_learned
from sweep.stats.effects import Weights, weights_of
from sweep.stats.power import detectable_gain, seeds_needed
from sweep.stats.spending import leeway_by_hand
from sweep.store.records import Audit

BETTER, WORSE, UNDETECTED, FAILED = "better", "worse", "no detectable difference", "failed"
RULED_OUT, UNLIKELY, NOT_SETTLED = "gain ruled out", "gain unlikely", "not settled"
STANDINGS = {"won": BETTER, "ruled out": RULED_OUT, "unlikely": UNLIKELY, "open": NOT_SETTLED}
LAST, TEST = "last", "test"  # the sweep's metric at the last epoch, and on the test split


@dataclass(frozen=True)
class Finding:
    estimate: Estimate | None = None
    p: float | None = None  # corrected; None where no verdict can be given
    standing: str | None = None  # the verdict, where rounds give it

    @property
    def verdict(self) -> str | None:
        if self.standing or self.p is None or self.estimate is None:
            return self.standing
        return UNDETECTED if self.p >= ALPHA else BETTER if self.estimate.value > 0 else WORSE


@dataclass(eq=False)
class Contrast:
    """Something that is compared with a reference, on each metric and at LAST and TEST."""

    metric: str  # the one that its verdict rests on
    findings: dict[str, Finding] = field(default_factory=dict, kw_only=True)

    def finding(self, key: str | None = None) -> Finding:
        return self.findings.get(key or self.metric, Finding())

    @property
    def gain(self) -> Estimate | None:
        return self.finding().estimate


@dataclass(eq=False)
class Row(Contrast):
    variant: Variant
    reference: Variant | None
    seeds: list[int]  # those that both sides have, or else its own

    def values(self, measure: Measure) -> list[float]:
        values = self.variant.values(measure, self.seeds)
        return values[~np.isnan(values)].tolist()

    def mean(self, measure: Measure) -> float | None:
        return float(np.mean(values)) if (values := self.values(measure)) else None

    def std(self, measure: Measure) -> float | None:
        return float(np.std(values, ddof=1)) if len(values := self.values(measure)) > 1 else None

    def verdict(self, key: str | None = None) -> str | None:
        return FAILED if self.variant.failures else self.finding(key).verdict


@dataclass(eq=False)
class Series(Contrast):
    """An attention over all of its ratios."""

    name: str
    rows: list[Row]


@dataclass(eq=False)
class Effect(Contrast):
    """Of one change, or the interaction of two."""

    names: tuple[str, ...]
    weights: Weights  # of its group's rows

    @property
    def same_as_row(self) -> int | None:
        """The row whose comparison with the baseline it is, if it rests on no others."""
        return max(self.weights) if len(self.weights) == 2 and 0 in self.weights else None

    @property
    def is_tested(self) -> bool:
        """Apart from any row."""
        return len(self.names) == 1 and bool(self.weights) and self.same_as_row is None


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
    series: dict[str, list[Series]]  # by group
    effects: dict[str, list[Effect]]
    against: str | None

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.groups.values() for row in rows]

    @property
    def metric(self) -> str:
        return self.sweep.metric

    @cached_property
    def correction(self) -> Correction:
        compared = {group: sum(row.reference is not None for row in rows) for group, rows in self.groups.items()}
        tested = {group: sum(effect.is_tested for effect in effects) for group, effects in self.effects.items()}
        return Correction(tuple(count + len(self.series[group]) + tested[group] for group, count in compared.items()))

    @cached_property
    def rounds(self) -> dict[str, Rounds]:
        """By group. They are always against the baseline."""
        return arrange(self.sweep).rounds if self.against else rounds_of(self.sweep, self.correction)

    def looks(self, variants: list[Variant]) -> list[int]:
        """The counts of seeds that any of them was looked at with before."""
        looks = self.sweep.manifest.looks
        return [count for variant in variants if looks for count in looks.get(variant.spec.variant_id(), ())]

    def allowing_for_looks(self, estimate: Estimate | None, group: str, variants: list[Variant]) -> Estimate | None:
        if estimate is None:
            return None
        if group in self.rounds:
            leeways = self.rounds[group].course.leeways
            return replace(estimate, leeway=leeways.get(estimate.seeds) or min(leeways.values(), default=1))
        return replace(estimate, leeway=leeway_by_hand(self.looks(variants), estimate.seeds, self.correction.count))

    def data(self, group: str) -> Audit:
        return self.sweep.manifest.data_of(self.sweep.groups[group][0].spec)

    def changes(self, group: str) -> dict[str, str]:
        return _changes(self.sweep, self.sweep.groups[group])

    def table(self, group: str, measure: Measure) -> BySeed:
        return np.array([variant.values(measure, self.sweep.seeds) for variant in self.sweep.groups[group]])

    def is_awaited(self, group: str) -> bool:
        """A verdict waits for all the runs whose noise it pools, so that looking early cannot find one by luck."""
        return any(variant.is_awaited for variant in self.sweep.groups[group])

    def leader(self, group: str) -> Row | None:
        """The variant furthest ahead of its reference."""
        gains = {row: row.gain.value for row in self.groups[group] if row.gain and not row.variant.failures}
        return max(gains, key=gains.__getitem__, default=None)

    def outlook(self, row: Row) -> Outlook | None:
        if row.verdict() != UNDETECTED or not row.gain or not row.gain.error:
            return None
        rows = [other for other in self.groups[row.variant.run.group_label] if other.seeds]
        seeds = seeds_needed(row.gain, ONE_POINT, len(rows) - 1, self.correction, self.looks([row.variant]))
        seconds_a_seed = sum(other.mean(lambda done: done.result.seconds) or 0 for other in rows)
        hours = None if seeds is None else (seeds - row.gain.seeds) * seconds_a_seed / 3600
        return Outlook(detectable_gain(row.gain, len(rows) - 1, self.correction), seeds, hours)


def ratio_series(rows: list[Row]) -> dict[str, list[Row]]:
    """The variants that differ only in the ratio."""
    series: dict[str, list[Row]] = {}
    for row in rows:
        if (ratio := row.variant.spec.ratio) and not row.variant.run.ticks:
            series.setdefault(row.variant.name.replace(f"-r{ratio}", ""), []).append(row)
    return series


def arrange(sweep: Sweep, against: str | None = None) -> Comparison:
    """What is compared with what, before any finding."""
    metric = sweep.metric
    groups = {
        name: [_row(metric, variant, _reference(variant, variants, against)) for variant in variants]
        for name, variants in sweep.groups.items()
    }
    series = {
        group: [Series(metric, name, found) for name, found in ratio_series(rows).items() if _have_one_reference(found)]
        for group, rows in groups.items()
    }
    effects = {name: [] if against else _effects(sweep, variants) for name, variants in sweep.groups.items()}
    return Comparison(sweep, groups, series, effects, against)


def compare(sweep: Sweep, against: str | None = None) -> Comparison:
    comparison, metric = arrange(sweep, against), sweep.metric
    if against and not comparison.correction.count:
        names = list(dict.fromkeys(row.variant.name for row in comparison.rows))
        raise InputError(
            f"--against {against}: no such variant.{suggest(against, names)} There are: {', '.join(names)}."
        )
    measures = {name: score(name) for name in METRICS} | {LAST: last_score(metric), TEST: score_on_test(metric)}
    for key, measure in measures.items():
        _judge(comparison, key, measure)
    for group, rounds in () if against else comparison.rounds.items():
        _take_standings(comparison.groups[group], rounds)
    _copy_from_rows(comparison)
    return comparison


def _judge(comparison: Comparison, key: str, measure: Measure) -> None:
    correction = comparison.correction
    together: dict[Contrast, Estimate | None] = {}
    for group, rows in comparison.groups.items():
        table, variants = comparison.table(group, measure), comparison.sweep.groups[group]
        model, is_ready = Blocks(table), has_learned(table) and not comparison.is_awaited(group)
        found: dict[Contrast, tuple[Estimate | None, list[Variant]]] = {}
        members: dict[Contrast, list[Row]] = {row: [row] for row in rows}
        members |= {series: series.rows for series in comparison.series[group]}
        for contrast, its_rows in members.items():
            if reference := its_rows[0].reference:
                estimate = model.contrast([*map(rows.index, its_rows)], variants.index(reference))
                found[contrast] = estimate, [row.variant for row in its_rows]
        for effect in comparison.effects[group]:
            found[effect] = model.weighted(effect.weights), [variants[index] for index in effect.weights]
        for contrast, (estimate, its_variants) in found.items():
            estimate = comparison.allowing_for_looks(estimate, group, its_variants)
            contrast.findings[key] = Finding(estimate)
            # The runs that survive would flatter a variant that fails.
            is_tested = is_ready and not any(variant.failures for variant in its_variants)
            if isinstance(contrast, Effect) and not contrast.is_tested:
                continue
            together[contrast] = estimate if is_tested and group not in comparison.rounds else None
            if is_tested and group in comparison.rounds and estimate and estimate.error is not None:
                contrast.findings[key] = Finding(estimate, correction.p_alone(estimate))
    for (contrast, estimate), p in zip(together.items(), correction.p_values([*together.values()]), strict=True):
        if estimate:
            contrast.findings[key] = Finding(estimate, p)


def _take_standings(rows: list[Row], rounds: Rounds) -> None:
    """A variant's figures are those of the last round that judged it."""
    for index, standing in rounds.course.standings.items():
        row = rows[index]
        verdict = STANDINGS[standing.state] if rounds.course.rounds else None
        row.findings[row.metric] = Finding(standing.estimate or row.gain, standing.p, verdict)
        if standing.estimate:
            row.seeds = rounds.settling.first_seeds(standing.estimate.seeds)


def _copy_from_rows(comparison: Comparison) -> None:
    for group, effects in comparison.effects.items():
        for effect in effects:
            if effect.same_as_row:
                effect.findings = comparison.groups[group][effect.same_as_row].findings


def _changes(sweep: Sweep, variants: list[Variant]) -> dict[str, str]:
    """Their names, by the hash of what each does. One that has been edited since is marked by that."""
    names: dict[str, str] = {}
    order = {name: rank for rank, name in enumerate(sweep.manifest.config.get("changes", {}))}
    for run in sorted((variant.run for variant in variants), key=lambda run: run.run_id in sweep.manifest.aside):
        for change, name in run.ticks.items():
            names.setdefault(change, f"{name} ({change})" if name in names.values() else name)
    return dict(sorted(names.items(), key=lambda item: order.get(item[1], len(order))))


def _effects(sweep: Sweep, variants: list[Variant]) -> list[Effect]:
    names = _changes(sweep, variants)
    # A variant of an earlier grid without ticks bears on no change.
    rows = [frozenset[Hashable](v.run.ticks or v.spec.changes) for v in variants] if names else []
    found = [
        Effect(sweep.metric, tuple(map(names.__getitem__, changes)), weights_of(changes, rows))
        for size in (1, 2)
        for changes in combinations(names, size)
    ]
    return [effect for effect in found if effect.weights or len(effect.names) == 1]


def _have_one_reference(rows: list[Row]) -> bool:
    return len(rows) > 1 and len({row.reference for row in rows}) == 1 and rows[0].reference is not None


def _row(metric: str, variant: Variant, reference: Variant | None) -> Row:
    shared = [seed for seed in variant.done if reference and seed in reference.done]
    return Row(metric, variant, reference, shared or list(variant.done))


def _reference(variant: Variant, group: list[Variant], against: str | None) -> Variant | None:
    """`against` is a variant's name or label, or an attention, which stands for its variant of the same ratio."""
    named = [other for other in group if against in (other.name, other.run.variant_label)] if against else group[:1]
    twin = variant.run.axes() | {"attention": against}
    alike = (other for other in group if other.run.axes() | {"seed": twin["seed"]} == twin)
    found = named[0] if named else next(alike, None)
    return None if found is variant else found

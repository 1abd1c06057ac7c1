"""Each claim beside what was measured."""

from typing import Any

import numpy as np

from sweep.config.claims import UNITS, Check, Claim, Claims
from sweep.config.spec import RunSpec
from sweep.report.collect import Finished, Measure, Sweep, Variant
from sweep.report.compare import Comparison
from sweep.report.document import Block, Table
from sweep.stats.differences import ALPHA, Blocks, Estimate, mean_of

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "undecided"
EXACT = ("params", "gflops")


def claims_section(comparison: Comparison, claims: Claims) -> list[Block]:
    measured = [[_measure(comparison, claim, check) for check in claim.checks] for claim in claims.claims]
    tests = sum(bool(estimate and estimate.error) for estimates in measured for estimate in estimates)
    alpha = ALPHA / max(tests, 1)
    overview, details = [], []
    for claim, estimates in zip(claims.claims, measured, strict=True):
        verdicts = [judge(check, estimate, alpha) for check, estimate in zip(claim.checks, estimates, strict=True)]
        verdict = CONTRADICTED if CONTRADICTED in verdicts else SUPPORTED if set(verdicts) == {SUPPORTED} else UNDECIDED
        overview.append([claim.text, verdict + ("" if any(estimates) else " (not measured in this sweep)")])
        details += [
            [claim.model, _subject(check), _claimed(check), _shown(check, estimate, alpha), verdict]
            for check, estimate, verdict in zip(claim.checks, estimates, verdicts, strict=True)
            if estimate
        ]
    return [
        f"Claimed by: {claims.source}. Each claim is judged on this sweep's data and recipe, which may not be the "
        "source's. A check is supported if its whole interval lies in the claimed range, and contradicted if none "
        "of it does. "
        f"The intervals are widened to {100 * (1 - alpha):.4g}% for the number of checks (Bonferroni).",
        Table("Claims", ["Claim", "Verdict"], overview, (0, 1)),
        Table("Checks behind the verdicts", ["Model", "Figure", "Claimed", "Measured", "Verdict"], details, (0, 1, 4)),
    ]


def judge(check: Check, estimate: Estimate | None, alpha: float) -> str:
    if estimate is None:
        return UNDECIDED
    interval = (estimate.value, estimate.value) if check.measure in EXACT else estimate.interval(alpha)
    low, high = check.range
    if interval and low < interval[0] and interval[1] < high:
        return SUPPORTED
    return CONTRADICTED if interval and (interval[1] < low or interval[0] > high) else UNDECIDED


def _measure(comparison: Comparison, claim: Claim, check: Check) -> Estimate | None:
    """As for any verdict, an interval waits for the runs under way, and allows for earlier looks at the seeds."""
    sweep = comparison.sweep

    def find(name: str, train: dict[str, Any]) -> Variant | None:
        variants = (variant for group in sweep.groups.values() for variant in group)
        named = (v for v in variants if v.spec.model == claim.model and name in (v.name, v.spec.variant))
        return next((variant for variant in named if _has(variant.spec, train)), None)

    subject = find(check.of, check.train)
    if subject is None or claim.classes not in (None, len(sweep.manifest.data_of(subject.spec).names)):
        return None
    other = find(check.minus, check.train | check.minus_train) if check.minus else subject
    if other is None or (estimate := _estimate(sweep, check, subject, other)) is None:
        return None
    groups = {variant.run.group_label for variant in (subject, other)}
    if any(map(comparison.is_awaited, groups)):
        return Estimate(estimate.value, estimate.seeds)
    allowed = (comparison.allowing_for_looks(estimate, group, [subject, other]) for group in groups)
    return min(filter(None, allowed), key=lambda found: found.leeway)


def _estimate(sweep: Sweep, check: Check, subject: Variant, other: Variant) -> Estimate | None:
    first, second = (_reader(check, epoch) for epoch in check.epochs or (None, None))
    if check.minus is None:
        mean = mean_of(subject.values(first, sweep.seeds))
        return Estimate(mean.value, mean.seeds) if mean and check.measure in EXACT else mean
    table = [subject.values(first, sweep.seeds), other.values(second, sweep.seeds)]
    if check.measure == "latency":
        return mean_of(100 * (table[0] / table[1] - 1))
    if not check.epochs:  # the noise is pooled over the variants of the same baselines, as in the tables
        mates = dict.fromkeys(sweep.groups[subject.run.group_label] + sweep.groups[other.run.group_label])
        table += [variant.values(first, sweep.seeds) for variant in mates if variant not in (subject, other)]
    return Blocks(np.array(table)).difference(0, 1)


def _has(spec: RunSpec, train: dict[str, Any]) -> bool:
    """A baseline serves for either start of the gates."""
    settings = spec.settings()
    return all(settings[f"train.{key}"] == value for key, value in train.items() if spec.changes or key != "gate_init")


def _reader(check: Check, epoch: int | None) -> Measure:
    def read(done: Finished) -> float | None:
        result = done.result
        if check.measure == "gate_spread":
            return float(np.mean([gate.spread for gate in result.gates])) if result.gates else None
        if check.measure in UNITS:
            return {"params": result.params / 1e6, "gflops": result.gflops, "latency": result.latency_ms}[check.measure]
        value = done.epochs[check.measure].dropna().get(epoch - 1) if epoch else getattr(result.best, check.measure)
        return None if value is None else 100 * value

    return read


def _subject(check: Check) -> str:
    def side(name: str, train: dict[str, Any], epoch: int | None) -> str:
        conditions = [f"{key} {value}" for key, value in train.items()] + ([f"epoch {epoch}"] if epoch else [])
        return name + (f" ({', '.join(conditions)})" if conditions else "")

    first, second = check.epochs or (None, None)
    unit = "latency (%)" if check.minus and check.measure == "latency" else UNITS.get(check.measure, check.measure)
    minus = f" minus {side(check.minus, check.minus_train, second)}" if check.minus else ""
    return f"{unit}: {side(check.of, check.train, first)}{minus}"


def _claimed(check: Check) -> str:
    if check.claimed is not None:
        return f"{check.claimed:g} ± {check.within:g}"
    return f"above {check.above:g}" if check.above is not None else f"below {check.below:g}"


def _shown(check: Check, estimate: Estimate, alpha: float) -> str:
    form = ".4f" if check.measure == "gate_spread" else "z.2f"
    interval = None if check.measure in EXACT else estimate.interval(alpha)
    return f"{estimate.value:{form}}" + (f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "")

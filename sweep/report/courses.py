"""A baseline's group as the stopping rule sees it: its scores in seed order, and its design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sweep.report.collect import Sweep, Variant, score
from sweep.stats.correction import Correction
from sweep.stats.differences import ONE_POINT, BySeed
from sweep.stats.prospects import Prospects, prospects
from sweep.stats.settling import Course, Design, fixed_seeds, settle
from sweep.store.records import Settling

ASSUMED_NOISE = ONE_POINT  # until a round has shown a run's; about that of YOLO11n on BCCD


@dataclass(frozen=True)
class Rounds:
    settling: Settling
    variants: list[Variant]
    table: BySeed
    design: Design

    @cached_property
    def course(self) -> Course:
        return settle(self.table, self.design)

    @property
    def noise(self) -> float:
        return self.course.noise or ASSUMED_NOISE

    @property
    def fixed_runs(self) -> int:
        """What the smallest fixed design would take, at the same level and power."""
        seeds = max(fixed_seeds(self.noise, self.design.gain, self.design), self.design.first_round)
        return seeds * len(self.variants)

    def prospects(self, effort: float) -> Prospects:
        return prospects(self.table, self.design, self.noise, effort)


def rounds_of(sweep: Sweep, correction: Correction) -> dict[str, Rounds]:
    """For each group that `--settle` has been asked of."""
    found = {}
    for group, variants in sweep.groups.items():
        if len(variants) > 1 and (settling := sweep.manifest.settling.get(variants[0].spec.variant_id())):
            found[group] = _rounds(sweep, variants, settling, correction)
    return found


def _rounds(sweep: Sweep, variants: list[Variant], settling: Settling, correction: Correction) -> Rounds:
    seeds = settling.first_seeds(max(len(variant.done) for variant in variants))
    design = Design(
        gain=settling.gain * ONE_POINT,
        tuned_to=settling.tuned_to * ONE_POINT,
        correction=correction,
        least=tuple(settling.least.get(variant.spec.variant_id(), settling.first_round) for variant in variants),
        first_round=settling.first_round,
        looks_by_hand=settling.looks_by_hand,
        ended=frozenset(row for row, variant in enumerate(variants) if variant.failures or not variant.is_asked),
    )
    return Rounds(settling, variants, np.array([v.values(score(sweep.metric), seeds) for v in variants]), design)

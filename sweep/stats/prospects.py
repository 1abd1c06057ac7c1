"""How many runs the rounds will take, found by putting seeded draws through the rule itself."""

import math
from dataclasses import dataclass

import numpy as np

from sweep.stats.differences import BySeed, Estimate
from sweep.stats.settling import MAX_SEEDS, Design, is_out_of_reach, look, settle
from sweep.stats.spending import Boundary

ROUNDS_DRAWN = 3000  # of a small group, which takes about a second
FEWEST_DRAWS, MOST_DRAWS, SMALL_GROUP = 5, 100, 8


@dataclass(frozen=True)
class Prospects:
    """Runs in all, with those that are done."""

    fewest: int
    if_none_gains: int
    if_one_gains: int
    most: int


def prospects(table: BySeed, design: Design, noise: float, effort: float = 1) -> Prospects:
    """The scores so far stay as they are. The variant that gains is the one that leads."""
    course = settle(table, design)
    if not course.waiting:
        return Prospects(*[sum(course.seeds)] * 4)
    last = max(most_seeds(design, noise), *course.seeds)
    draws = effort * ROUNDS_DRAWN / last / max(design.variants / SMALL_GROUP, 1)
    so_far = np.pad(table if course.rounds else table[:, :0], ((0, 0), (0, 2 * last)), constant_values=np.nan)
    leader = max(course.waiting[1:], key=lambda row: getattr(course.standings[row].estimate, "value", 0))
    level = np.nanmean(table) if course.rounds else 0.5

    def expected(gain: float) -> int:
        random, runs = np.random.RandomState(0), []
        for _ in range(min(max(round(draws), FEWEST_DRAWS), MOST_DRAWS)):
            drawn = random.normal(level, noise, so_far.shape)
            drawn[leader] += gain
            drawn[[*design.ended]] = np.nan
            runs.append(sum(settle(np.where(is_whole, so_far, drawn), design).seeds))
        return round(float(np.mean(runs)))

    # A seed that is half done is drawn anew, since its runs share a luck that the draws lack.
    is_whole = ~np.isnan(so_far[course.waiting]).any(0) & ~np.isnan(so_far)
    means = expected(0), expected(design.gain)
    most = sum(last if row in course.waiting else seeds for row, seeds in enumerate(course.seeds))
    return Prospects(sum(course.seeds), *means, max(most, *means))


def most_seeds(design: Design, noise: float) -> int:
    """At which any difference is decided."""
    boundary = Boundary(design.correction.count)
    for seeds in design.looks_by_hand:
        boundary.look_by_hand(seeds)
    for seeds in range(max(design.first_round, boundary.seeds + 1), MAX_SEEDS):
        error, degrees = noise * math.sqrt(2 / seeds), design.variants * (seeds - 1)
        leeway = look(boundary, seeds, noise, degrees, design)
        if is_out_of_reach(Estimate(design.gain, seeds, error, degrees, leeway=leeway), design):
            return seeds
    return MAX_SEEDS

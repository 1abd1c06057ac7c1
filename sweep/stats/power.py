"""What a design can detect.

The noise seen is itself an estimate, and a gain worked out from it as if it were the truth is found less often than
promised. So the gain is taken from seeded draws of both sweeps: the one that was seen, and one that has the gain.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from sweep.stats.correction import Correction
from sweep.stats.differences import ALPHA, Estimate
from sweep.stats.spending import leeway_by_hand

POWER = 0.8
MAX_SEEDS = 10_000
DRAWS = 10_000


def detectable_gain(seen: Estimate, variants: int, correction: Correction) -> float:
    """The smallest true gain of one of a baseline's `variants` that is called better four times in five."""
    assert seen.error is not None
    return seen.error * _gain_in_errors(variants, seen.seeds, seen.seeds, correction, seen.leeway)


def seeds_needed(
    seen: Estimate, gain: float, variants: int, correction: Correction, looks: Sequence[int] = ()
) -> int | None:
    """How many seeds in all would make `gain` detectable, if they are added at once. None if beyond reason."""

    def is_enough(seeds: int) -> bool:
        leeway = leeway_by_hand([*looks, seen.seeds], seeds, correction.count)
        return (seen.error or 0) * _gain_in_errors(variants, seen.seeds, seeds, correction, leeway) <= gain

    too_few, enough = seen.seeds - 1, seen.seeds
    while not is_enough(enough):
        if enough > MAX_SEEDS:
            return None
        too_few, enough = enough, 2 * enough
    return bisect_left(range(enough), True, too_few + 1, key=is_enough)


@lru_cache(1024)
def _gain_in_errors(variants: int, seeds_seen: int, seeds: int, correction: Correction, leeway: float) -> float:
    error, shared_error = _errors(variants, seeds, 1)
    margin = np.maximum(
        stdtrit(variants * (seeds - 1), 1 - leeway * ALPHA / correction.count / 2) * error,
        stdtrit(seeds - 1, 1 - leeway * ALPHA / correction.shared_count / 2) * shared_error,
    )
    luck = np.random.RandomState(2).normal(0, np.sqrt(2 / seeds), DRAWS)
    return float(np.quantile((margin - luck) / _errors(variants, seeds_seen, 0)[0], POWER))


@lru_cache(64)
def _errors(variants: int, seeds: int, stream: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Draws of the two errors that `Blocks` gives a difference, where every run has noise 1."""
    random, degrees = np.random.RandomState(stream), seeds - 1

    def squares(count: int) -> NDArray[np.float64]:
        return random.gamma(max(count, 0) / 2, 2, DRAWS)

    # Sums of squares: the luck that all differences share, this variant's own along and across that, and the others'.
    shared, across, others = squares(degrees), squares(degrees - 1), squares((variants - 2) * degrees)
    along = random.normal(0, 1, DRAWS)
    apart = along**2 + across + others if variants > 1 else 0
    common = (1 + 1 / variants) * shared
    own = (np.sqrt(common) + np.sqrt(1 - 1 / variants) * along) ** 2 + (1 - 1 / variants) * across
    largest = np.maximum.reduce([own, common + apart / variants, 2 * (shared + apart) / variants])
    return np.sqrt(largest / degrees / seeds), np.sqrt(common / degrees / seeds)

"""Differences between variants, with seeds as blocks. Pure functions from arrays to numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MAX_SEEDS = 10_000

BySeed = NDArray[np.float64]  # a row for each variant, a column for each seed, NaN where a run is missing


@dataclass(frozen=True)
class Estimate:
    value: float
    seeds: int
    error: float | None = None  # the standard error, which takes two seeds
    degrees: int = 0

    def interval(self, alpha: float = ALPHA) -> tuple[float, float] | None:
        if self.error is None:
            return None
        margin = float(stdtrit(self.degrees, 1 - alpha / 2)) * self.error
        return self.value - margin, self.value + margin

    @property
    def p(self) -> float | None:
        if self.error is None:
            return None
        if self.error < 1e-12:  # every seed gave the same difference
            return float(abs(self.value) < 1e-12)
        return float(2 * stdtr(self.degrees, -abs(self.value) / self.error))


class Blocks:
    """The additive model `score = variant + seed + noise`, whose noise is pooled over all the variants."""

    def __init__(self, table: BySeed) -> None:
        self._table = table
        variants, seeds = np.nonzero(~np.isnan(table))
        self._variance, self._degrees = 0.0, 0
        if len(variants):
            design = np.hstack([np.eye(table.shape[0])[variants], np.eye(table.shape[1])[seeds]])
            fit, _, rank, _ = np.linalg.lstsq(design, table[variants, seeds], rcond=None)
            self._degrees = len(variants) - int(rank)
            self._variance = float(np.square(table[variants, seeds] - design @ fit).sum()) / max(self._degrees, 1)

    def difference(self, variant: int, reference: int) -> Estimate | None:
        """Over the seeds that both have."""
        pairs = self._table[variant] - self._table[reference]
        pairs = pairs[~np.isnan(pairs)]
        if not len(pairs):
            return None
        error = math.sqrt(2 * self._variance / len(pairs)) if len(pairs) > 1 else None
        return Estimate(float(pairs.mean()), len(pairs), error, self._degrees)


def mean_of(values: NDArray[np.float64]) -> Estimate | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    return Estimate(float(values.mean()), len(values), error, len(values) - 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """A comparison that has no p-value yet still counts, so an unfinished sweep is no more lenient than a whole one."""
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(sorted((p, i) for i, p in enumerate(p_values) if p is not None)):
        adjusted[index] = highest = max(highest, min((len(p_values) - rank) * p, 1.0))
    return adjusted


def detectable_gain(error: float, degrees: int, comparisons: int) -> float:
    """The smallest true gain that passes Holm's first, strictest step four times in five."""
    return float(stdtrit(degrees, 1 - ALPHA / comparisons / 2) + stdtrit(degrees, POWER)) * error


def seeds_needed(difference: Estimate, gain: float, variants: int, comparisons: int) -> int | None:
    """How many seeds in all would make `gain` detectable, at the noise seen. None if beyond reason."""
    assert difference.error is not None
    for seeds in range(difference.seeds, MAX_SEEDS):
        error = difference.error * math.sqrt(difference.seeds / seeds)
        if detectable_gain(error, (variants - 1) * (seeds - 1), comparisons) <= gain:
            return seeds
    return None

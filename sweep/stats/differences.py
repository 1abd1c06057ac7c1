"""Differences between variants, with seeds as blocks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, stdtr, stdtrit

ALPHA = 0.05  # two-sided, so half of it is the chance of a false winner
LEAST_LEEWAY = 0.1  # of an interval, which `benchmarks.settle` finds enough wherever the seeds stop
TINY = 1e-12
ONE_POINT = 0.01

BySeed = NDArray[np.float64]  # a row for each variant, a column for each seed, NaN where a run is missing


@dataclass(frozen=True)
class Estimate:
    """A difference must stand out in two t tests.

    One is against `error`, which pools the noise of many variants. The other is against the luck that all of them share
    with their one reference, which only the seeds can show, however many variants there are.
    """

    value: float
    seeds: int
    error: float | None = None  # the standard error, which takes two seeds
    degrees: int = 0
    shared_error: float = 0.0
    leeway: float = 1.0  # the multiple of a level that this look at the seeds may use, if it is one of several

    def interval(self, alpha: float = ALPHA) -> tuple[float, float] | None:
        if self.error is None:
            return None
        tail = alpha / 2 * min(max(self.leeway, LEAST_LEEWAY), 1)
        pooled, shared = (-float(stdtrit(degrees, tail)) for degrees in (self.degrees, self.seeds - 1))
        margin = max(pooled * self.error, shared * self.shared_error)
        return self.value - margin, self.value + margin

    @property
    def p_pooled(self) -> float | None:
        return None if self.error is None else _two_sided(self.value, self.error, self.degrees) / self.leeway

    @property
    def p_shared(self) -> float:
        return _two_sided(self.value, self.shared_error, self.seeds - 1) / self.leeway


def _two_sided(value: float, error: float, degrees: int) -> float:
    if error < TINY:  # every seed gave the same difference
        return float(abs(value) < TINY)
    return float(2 * stdtr(degrees, -abs(value) / error))


class Blocks:
    """The additive model `score = variant + seed + noise`.

    Pooling the noise adds degrees of freedom, and is never allowed to lower it: a difference's variance is the largest
    of the pooled one, its own, and the mean of all differences from the same reference.
    """

    def __init__(self, table: BySeed) -> None:
        self._table, present = table, ~np.isnan(table)
        solver, shares, self.degrees = _layout(present.tobytes(), *table.shape)

        def within_seeds(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return (values - (values * shares).sum(0)) * present

        centred = within_seeds(np.where(present, table, 0))
        residuals = centred - within_seeds((solver @ centred.sum(1))[:, None])
        self._variance = float(np.vdot(residuals, residuals)) / max(self.degrees, 1)
        self._noise_by_reference: dict[int, tuple[float, NDArray[np.float64]]] = {}

    @property
    def noise(self) -> float:
        """The standard deviation of one run."""
        return math.sqrt(self._variance)

    def difference(self, variant: int, reference: int) -> Estimate | None:
        """Over the seeds that both have."""
        return self.contrast([variant], reference)

    def contrast(self, variants: Sequence[int], reference: int) -> Estimate | None:
        """The mean of some variants, less the reference, over the seeds that all of them have."""
        pairs = self._table[variants].sum(0) / len(variants) - self._table[reference]
        known = ~np.isnan(pairs)
        seeds = int(known.sum())
        if not seeds:
            return None
        value = float(pairs[known].sum()) / seeds
        if seeds == 1:
            return Estimate(value, seeds)
        typical, shared_luck = self._noise_of(reference)
        pooled = self._variance * (1 + 1 / len(variants))
        variance = max(pooled, _variance(pairs[known]), typical if len(variants) == 1 else 0)
        shared = _variance(shared_luck[known])
        return Estimate(value, seeds, math.sqrt(variance / seeds), self.degrees, math.sqrt(shared / seeds))

    def weighted(self, weights: Mapping[int, float]) -> Estimate | None:
        """A sum of variants whose weights cancel, over the seeds that all of them have."""
        if len(weights) == 2:
            return self.difference(*sorted(weights, key=weights.__getitem__, reverse=True))
        factors = np.array([*weights.values()])
        sums = factors @ self._table[[*weights]]
        estimate = mean_of(sums) if weights else None
        if estimate is None or estimate.error is None:
            return estimate
        # Only the variants that have a part in it tell of its noise.
        own = Blocks(self._table[[*weights]][:, ~np.isnan(sums)])
        pooled = math.sqrt(own._variance * (factors @ factors) / estimate.seeds)
        return replace(estimate, error=max(pooled, estimate.error), degrees=own.degrees)

    def p_all_alike(self) -> float | None:
        """The F test that the variants differ, over the seeds that all of them have."""
        whole = self._table[:, ~np.isnan(self._table).any(0)]
        variants, seeds = whole.shape
        if min(variants, seeds) < 2:
            return None
        between, model = seeds * _variance(whole.mean(1)), Blocks(whole)
        if model._variance < TINY**2:
            return float(between < TINY**2)
        return float(fdtrc(variants - 1, model.degrees, between / model._variance))

    def _noise_of(self, reference: int) -> tuple[float, NDArray[np.float64]]:
        """The mean variance of the differences from it, and for each seed their mean deviation."""
        if reference not in self._noise_by_reference:
            pairs = np.delete(self._table, reference, 0) - self._table[reference]
            known = ~np.isnan(pairs)
            pairs, known = pairs[known.sum(1) > 1], known[known.sum(1) > 1]
            deviations = np.where(known, pairs - (pairs.sum(1, where=known) / known.sum(1))[:, None], 0)
            typical = float(np.square(deviations).sum() / (known.sum() - len(known)))
            self._noise_by_reference[reference] = typical, deviations.sum(0) / np.maximum(known.sum(0), 1)
        return self._noise_by_reference[reference]


@lru_cache(256)
def _layout(pattern: bytes, variants: int, seeds: int) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
    """What turns the variants' totals into their effects, each run's share of its seed's mean, and the degrees left."""
    present = np.frombuffer(pattern, bool).reshape(variants, seeds)
    shares = present / np.maximum(present.sum(0), 1)
    strengths, directions = np.linalg.eigh(np.diag(present.sum(1)) - shares @ present.T)
    directions, strengths = directions[:, strengths > 1e-9], strengths[strengths > 1e-9]
    return directions / strengths @ directions.T, shares, int(present.sum() - present.any(0).sum()) - len(strengths)


def has_learned(table: BySeed) -> bool:
    """Below one point, scores differ by how a few boxes fall, however regular that looks."""
    present = ~np.isnan(table)
    return bool((table.sum(1, where=present) >= ONE_POINT * np.maximum(present.sum(1), 1)).any())


def _variance(values: NDArray[np.float64]) -> float:
    deviations = values - values.sum() / len(values)
    return float(deviations @ deviations) / (len(values) - 1)


def mean_of(values: NDArray[np.float64]) -> Estimate | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    return Estimate(float(values.mean()), len(values), error, len(values) - 1)

"""One chance of a false winner, spent over several looks at the same growing seeds (Lan and DeMets, 1983).

Each look spends a share of what is left, so some is always left for another.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from sweep.stats.differences import ALPHA

LEVEL = 0.05  # one-sided, over all comparisons and all looks
CELL = 0.2  # of the grid on which sums are followed, in standard deviations of one seed's difference
REACH = 8  # standard deviations


class Boundary:
    """It follows the sum of a comparison's differences, where there is no gain, and no look has found one so far."""

    def __init__(self, comparisons: int, level: float = LEVEL) -> None:
        self.seeds = 0
        self._comparisons, self._left = comparisons, level / comparisons
        self._mass, self._top = np.ones(1), 0  # by cell, from the highest down, and the number of that cell

    def look(self, seeds: int, share: float) -> float:
        """Its leeway: the level at which it tests, as a multiple of a fixed sweep's."""
        spent, step = share * self._left, _step(seeds - self.seeds)
        top = self._top + len(step) // 2
        mass = np.convolve(self._mass, step)[: top + round(REACH * math.sqrt(seeds) / CELL)]
        above = mass.cumsum()
        cell = max(int(above.searchsorted(spent)), 1)
        part = math.log(spent / above[cell - 1]) / math.log(above[cell] / above[cell - 1])
        edge = (top - cell + 0.5 - part) * CELL
        level = float(ndtr(-edge / math.sqrt(seeds + CELL**2 / 12))) if self.seeds else spent
        mass[cell] = above[cell] - spent
        self._mass, self._top, self.seeds, self._left = mass[cell:], top - cell, seeds, self._left - spent
        return level * self._comparisons / (ALPHA / 2)

    def look_by_hand(self, seeds: int) -> float:
        """The first takes half. Four times the seeds then take half of the rest, in one look or in many."""
        return self.look(seeds, 1 - math.sqrt(self.seeds / seeds) if self.seeds else ALPHA / 2 / LEVEL)


@lru_cache(64)
def _step(seeds: int) -> NDArray[np.float64]:
    reach = round(REACH * math.sqrt(seeds) / CELL)
    density = np.exp(-np.square(CELL * np.arange(-reach, reach + 1)) / (2 * seeds))
    return density / density.sum()


def leeway_by_hand(earlier: Iterable[int], seeds: int, comparisons: int) -> float:
    """Of a look at `seeds`, after looks at these counts. One seed gives no verdict, and so spends nothing."""
    before = tuple(sorted({count for count in earlier if 1 < count < seeds}))
    return _last_leeway((*before, seeds), comparisons) if before else 1.0


@lru_cache(1024)
def _last_leeway(looks: tuple[int, ...], comparisons: int) -> float:
    return [*map(Boundary(comparisons).look_by_hand, looks)][-1]

"""One correction over all of a sweep's comparisons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.stats.differences import Estimate

# Among more comparisons than this, with one reference, the luckiest gains enough by chance to need allowing for in the
# test against shared luck too. The square root is what `benchmarks.verdicts` finds to hold the level.
FEW = 5
# Rounds use more of their level than a fixed sweep does, so a noisy baseline's luck must be held back harder. This
# factor is what `benchmarks.settle` finds to hold the level.
ALONE = 3.5


@dataclass(frozen=True)
class Correction:
    group_sizes: tuple[int, ...]  # the comparisons with each baseline

    @property
    def count(self) -> int:
        return sum(self.group_sizes)

    @property
    def shared_count(self) -> float:
        """Shared luck strikes a whole group at once, so a group counts about once."""
        return sum(max(math.sqrt(size / FEW), 1) for size in self.group_sizes if size)

    def p_values(self, estimates: Sequence[Estimate | None]) -> list[float | None]:
        """None stands for a comparison that cannot be tested yet. It counts all the same."""
        pooled, weight = holm([estimate.p_pooled if estimate else None for estimate in estimates]), self.shared_count
        return [
            None if estimate is None or p is None else max(p, min(weight * estimate.p_shared, 1.0))
            for estimate, p in zip(estimates, pooled, strict=True)
        ]

    def p_alone(self, estimate: Estimate) -> float:
        """With no help from other comparisons, which may end sooner or later than this one."""
        assert estimate.p_pooled is not None
        shared = min(ALONE * self.shared_count, self.count)
        return min(max(self.count * estimate.p_pooled, shared * estimate.p_shared), 1.0)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(sorted((p, i) for i, p in enumerate(p_values) if p is not None)):
        adjusted[index] = highest = max(highest, min((len(p_values) - rank) * p, 1.0))
    return adjusted

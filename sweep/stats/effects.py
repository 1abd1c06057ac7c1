"""What a change does, from the rows of a table with ticks. No change is assumed to act alike beside the others."""

from collections.abc import Hashable, Sequence
from itertools import combinations

Weights = dict[int, float]  # by row


def weights_of(changes: Sequence[Hashable], rows: Sequence[frozenset[Hashable]]) -> Weights:
    """One change's effect, or two changes' interaction. Empty if the rows do not allow it.

    An effect is the mean over all pairs of rows that differ in that change alone. An interaction is how much more
    both give than the sum of each one's gain, as the mean over all fours of rows that differ in those two alone.
    """
    index = {row: number for number, row in enumerate(rows)}
    subsets = [frozenset(part) for size in range(len(changes) + 1) for part in combinations(changes, size)]
    rests = [row for row in index if row.isdisjoint(changes) and all(row | part in index for part in subsets)]
    return {index[rest | part]: (-1) ** (len(changes) - len(part)) / len(rests) for rest in rests for part in subsets}

"""Whether an attention's ratios differ, and whether one of them is the best."""

from dataclasses import dataclass

import numpy as np

from sweep.report.collect import score
from sweep.report.compare import Comparison, Row, Series
from sweep.stats.differences import ALPHA, Blocks


@dataclass(frozen=True)
class Ranking:
    leader: Row
    differ: bool | None  # None where that cannot be tested
    is_established: bool  # the leader beats each of the others


def rank(comparison: Comparison, series: Series) -> Ranking | None:
    """Among the ratios alone, so the baseline's noise has no part in it."""
    gains = {row: row.gain.value for row in series.rows if row.gain}
    if len(gains) < 2:
        return None
    rows = sorted(gains, key=gains.__getitem__, reverse=True)
    table = np.array([row.variant.values(score(comparison.metric), comparison.sweep.seeds) for row in rows])
    model = Blocks(table)
    leads = [model.difference(0, other) for other in range(1, len(rows))]
    p = model.p_all_alike()
    if p is None or series.finding().p is None:
        return Ranking(rows[0], differ=None, is_established=False)
    # Two-sided tests of a leader against the others need no correction for its having been picked (Hung and Fithian,
    # Annals of Statistics, 2019).
    alpha = ALPHA * min(series.gain.leeway if series.gain else 1, 1) / sum(map(len, comparison.series.values()))
    is_established = all(lead and (ends := lead.interval(alpha)) and ends[0] > 0 for lead in leads)
    return Ranking(rows[0], is_established or p < alpha, is_established)

"""Runs that have fallen far below their like."""

import statistics

import numpy as np

from sweep.stats.differences import BySeed

LOST_SHARE = 0.25  # of the score of the variant's other runs
USUAL_GAPS = 8  # some five standard deviations


def collapsed(table: BySeed) -> list[tuple[int, int]]:
    """Their variants and seeds. A run must have lost much, and far more than the group's runs usually differ by."""
    gaps: dict[tuple[int, int], tuple[float, float]] = {}
    for variant, row in enumerate(table):
        seeds = np.flatnonzero(~np.isnan(row)).tolist()
        if len(seeds) > 1:
            # The upper median, so that of two runs the sound one is the measure.
            sound = statistics.median_high(row[seeds])
            gaps |= {(variant, seed): (sound - row[seed], sound) for seed in seeds}
    usual = [abs(gap) for gap, sound in gaps.values() if 0 < abs(gap) <= LOST_SHARE * sound]
    least = USUAL_GAPS * statistics.median(usual) if usual else 0
    return [place for place, (gap, sound) in gaps.items() if gap > max(LOST_SHARE * sound, least)]

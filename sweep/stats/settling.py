"""The stopping rule of `--settle`: from one baseline's scores in seed order, to each variant's standing.

A round is one more seed. A variant wins on a boundary that holds its level whether or not others are dropped, and for
any number of rounds. It is dropped on a straight line, as in Whitehead's triangular test.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from sweep.stats.correction import Correction
from sweep.stats.differences import ALPHA, TINY, Blocks, BySeed, Estimate, has_learned
from sweep.stats.power import POWER
from sweep.stats.spending import LEVEL, Boundary

MAX_SEEDS = 1000
# The constants are tuned by `benchmarks.settle`. Half of the level is spent by this share of a fixed design's seeds,
# along a log-logistic curve of this steepness.
HALF_SPENT, STEEPNESS = 0.6, 2.5
LEAST_HORIZON = 12  # seeds: a gain far above the noise must not spend all on a t test with two degrees of freedom
# With few degrees of freedom, the looks' t tests are less alike than z tests, and noise that is underrated by chance
# both favours a winner and spends more on it. At this many degrees, a round's level is halved for that.
HALVING_DEGREES = 4
# With several variants, the largest of three variances leaves part of the level unused. This much of it is taken
# back for each further variant, up to a limit.
SLACK, MOST_SLACK = 0.13, 0.39
# A variant is dropped when its difference falls below `gain * (SLOPE - GRACE / information)`. How often a true gain
# is lost follows from `GRACE * (1 - SLOPE)`, with any number of variants. A sum moves by a whole seed's difference
# from round to round, so the line is drawn nearer by OVERSHOOT of its standard deviations.
SLOPE, GRACE, OVERSHOOT = 0.55, 2.35, 1.4
LAST_SHARE = 0.7  # of the gain: once a difference of that much would win, any smaller one is dropped

State = Literal["open", "won", "ruled out", "unlikely"]


@dataclass(frozen=True)
class Design:
    """Rows are those of the table of scores, whose first is the baseline."""

    gain: float  # the one sought
    tuned_to: float  # the one sought at first. It alone shapes the boundary for winning
    correction: Correction
    least: tuple[int, ...]  # by row: the seeds that it gets in any case, and before which it is not judged
    first_round: int  # its seeds
    looks_by_hand: tuple[int, ...] = ()  # before the rounds began, so none has more seeds than the first round
    ended: frozenset[int] = frozenset()  # the rows that get no more scores, and so hold up no round

    @property
    def variants(self) -> int:
        return len(self.least) - 1


@dataclass(frozen=True)
class Standing:
    state: State = "open"
    estimate: Estimate | None = None  # in the last round that judged it
    p: float | None = None


@dataclass
class Course:
    standings: dict[int, Standing]  # by row
    seeds: list[int]  # by row: how many the rounds so far have asked for
    leeways: dict[int, float]  # by the number of seeds
    waiting: list[int] = field(default_factory=list)  # the rows of the round that has not ended, if there is one
    rounds: int = 0  # that have ended
    noise: float | None = None  # of one run

    @property
    def winners(self) -> list[int]:
        return [row for row, standing in self.standings.items() if standing.state == "won"]


def settle(table: BySeed, design: Design) -> Course:
    """Follow the rounds as far as the scores go. Scores past a decision have no part in anything."""
    known = np.isnan(np.column_stack([table, np.full(len(table), np.nan)])).argmax(1).tolist()
    rows, boundary = [*range(1, len(table))], Boundary(design.correction.count)
    leeways = {seeds: boundary.look_by_hand(seeds) for seeds in design.looks_by_hand}
    course = Course(dict.fromkeys(rows, Standing()), [*design.least], leeways)
    for seeds in range(design.first_round, MAX_SEEDS + 1):
        rows = [row for row in rows if known[row] >= seeds or row not in design.ended]
        if not rows:
            break
        for row in (0, *rows):
            course.seeds[row] = max(course.seeds[row], seeds)
        if any(known[row] < seeds for row in (0, *rows)):
            course.waiting = [0, *rows]
            break
        scores = np.where(np.arange(seeds) < np.array(course.seeds)[:, None], table[:, :seeds], np.nan)
        if not has_learned(scores):
            break
        model = Blocks(scores)
        course.noise, course.rounds = model.noise, course.rounds + 1
        if seeds > boundary.seeds:
            leeways[seeds] = look(boundary, seeds, model.noise, model.degrees, design)
        for row in rows:
            if seeds >= design.least[row] and (estimate := model.difference(row, 0)):
                course.standings[row] = _judged(replace(estimate, leeway=leeways[seeds]), design)
        rows = [row for row in rows if course.standings[row].state == "open"]
        if course.winners:
            rows = [row for row in rows if design.least[row] > seeds]
    return course


def _judged(estimate: Estimate, design: Design) -> Standing:
    p = design.correction.p_alone(estimate)
    if p < ALPHA and estimate.value > 0:
        return Standing("won", estimate, p)
    if is_out_of_reach(estimate, design):
        ends = estimate.interval()
        return Standing("ruled out" if ends and ends[1] < design.gain else "unlikely", estimate, p)
    return Standing("open", estimate, p)


def is_out_of_reach(estimate: Estimate, design: Design) -> bool:
    """Of a variant that has not won."""
    gain, error = design.gain, max(estimate.error or 0, TINY)
    distance = max(GRACE * error / gain - OVERSHOOT / math.sqrt(estimate.seeds), 0)
    if stdtr(estimate.degrees, (estimate.value - SLOPE * gain) / error) < ndtr(-distance):
        return True
    return 2 * error < gain and design.correction.p_alone(replace(estimate, value=LAST_SHARE * gain)) < ALPHA


def look(boundary: Boundary, seeds: int, noise: float, degrees: int, design: Design) -> float:
    """A round's leeway."""
    horizon = min(max(fixed_seeds(noise, design.tuned_to, design), LEAST_HORIZON), MAX_SEEDS)
    then, now = ((count / horizon / HALF_SPENT) ** STEEPNESS for count in (boundary.seeds, seeds))
    slack = 1 + min(SLACK * (design.variants - 1), MOST_SLACK)
    return boundary.look(seeds, (now - then) / (1 + now)) * slack * degrees / (degrees + HALVING_DEGREES)


def fixed_seeds(noise: float, gain: float, design: Design) -> int:
    """Of the smallest fixed design that finds the gain as often, at the same level. The last term allows for t."""
    z = -float(ndtri(LEVEL / design.correction.count))
    return max(math.ceil(2 * (noise / gain * (z + ndtri(POWER))) ** 2 + z**2 / 2 / design.variants), 2)

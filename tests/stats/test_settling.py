"""The stopping rule, and its boundaries beside published ones."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from benchmarks import settle as simulated
from benchmarks.settle import design_for
from sweep.stats.differences import ALPHA
from sweep.stats.prospects import prospects
from sweep.stats.settling import fixed_seeds, settle
from sweep.stats.spending import Boundary, leeway_by_hand


@pytest.mark.parametrize(
    ("spent_by", "published"),
    [
        (lambda t: 0.025 * math.log(1 + (math.e - 1) * t), [2.438, 2.427, 2.410, 2.397, 2.386]),
        (lambda t: 2 * ndtr(ndtri(0.0125) / math.sqrt(t)), [4.877, 3.357, 2.680, 2.290, 2.031]),
    ],
    ids=["like Pocock's", "like O'Brien and Fleming's"],
)
def test_boundaries_are_those_of_lan_and_demets(spent_by, published):
    boundary, spent = Boundary(1), [0, *(spent_by(look / 5) for look in range(1, 6))]
    leeways = [boundary.look(4 * look, (b - a) / (0.05 - a)) for look, (a, b) in enumerate(pairwise(spent), 1)]
    assert -ndtri(np.array(leeways) * ALPHA / 2) == pytest.approx(published, abs=0.005)


def test_first_look_by_hand_is_a_fixed_sweeps_and_later_ones_are_stricter():
    assert leeway_by_hand([], 3, 5) == leeway_by_hand([1], 3, 5) == leeway_by_hand([3], 3, 5) == 1
    assert 0 < leeway_by_hand(range(3, 20), 20, 5) < leeway_by_hand([3], 20, 5) < 1


def test_fixed_design_has_the_seeds_of_holms_test():
    assert [fixed_seeds(1, gain, design_for(gain, 4)) for gain in (1, 0.64)] == pytest.approx([20, 48], abs=1)


def test_promises_hold_in_a_short_simulation():
    none, one = (simulated.outcomes(1, simulated.TRUTHS[truth], 500) for truth in ("none gains", "one gains"))
    assert none["false"] < 0.07
    assert one["found"] > 0.76
    assert one["ruled out"] < 0.05
    assert one["covered"] > 0.95
    assert none["runs"] + one["runs"] < 100
    assert simulated.by_hand((3, 4, 6, 9, 14), 1, 1500) < 0.06


def drawn(seed, gains):
    return np.random.default_rng(seed).normal(100, 1, (len(gains) + 1, 200)) + np.array([0, *gains])[:, None]


GAINS = st.lists(st.sampled_from([-20, 0, 0.5, 1, 3]), min_size=1, max_size=5)


@given(st.integers(0, 1000), GAINS)
def test_scores_past_a_decision_change_nothing(seed, gains):
    table, design = drawn(seed, gains), design_for(1.5, len(gains))
    whole = settle(table, design)
    assert not whole.waiting
    assert settle(np.where(np.arange(200) < np.array(whole.seeds)[:, None], table, np.nan), design) == whole


@given(st.integers(0, 1000), GAINS)
def test_missing_score_holds_up_its_round_unless_its_row_has_ended(seed, gains):
    table, design = drawn(seed, gains), design_for(1, len(gains))
    table[1, 2] = np.nan
    assert settle(table, design).waiting == [*range(len(table))]
    course = settle(table, replace(design, ended=frozenset([1])))
    assert (course.waiting, course.standings[1].state, course.seeds[1]) == ([], "open", 3)


@given(st.integers(0, 1000))
def test_changed_gain_moves_only_the_boundary_for_dropping(seed):
    table, design = drawn(seed, [0.7]), design_for(1, 1)
    first, second = settle(table, design), settle(table, replace(design, gain=0.5))
    assert first.leeways.items() <= second.leeways.items()
    assert not first.winners or second == first


def test_prospects_bracket_what_sweeps_take():
    design = design_for(0.01, 4)
    ahead = prospects(np.full((5, 0), np.nan), design, 0.01)
    assert ahead.fewest == 15
    assert (ahead.if_none_gains, ahead.if_one_gains) == pytest.approx((41, 50), rel=0.12)
    taken = [sum(settle(drawn(seed, [0.55] * 4) / 100, design).seeds) for seed in range(50)]
    assert np.quantile(taken, 0.98) <= ahead.most < 300

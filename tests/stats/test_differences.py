import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from sweep.stats.differences import ALPHA, Blocks, Estimate, detectable_gain, holm, seeds_needed


@given(st.integers(2, 6), st.integers(2, 5), st.integers(0, 1000))
def test_intervals_and_p_values_are_those_of_least_squares(variants, seeds, draw):
    table = np.random.default_rng(draw).normal(0.4, 0.01, (variants, seeds))
    frame = pd.DataFrame([(v, s, y) for (v, s), y in np.ndenumerate(table)], columns=["variant", "seed", "score"])
    fit = smf.ols("score ~ C(variant) + C(seed)", frame).fit()
    for variant in range(1, variants):
        ours, term = Blocks(table).difference(variant, 0), f"C(variant)[T.{variant}]"
        expected = [fit.params[term], *fit.conf_int().loc[term], fit.pvalues[term]]
        assert [ours.value, *ours.interval(), ours.p] == pytest.approx(expected, rel=1e-6, abs=1e-12)


@settings(max_examples=15)  # statsmodels collects garbage in each call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_holm_is_statsmodels_holm(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_comparison_that_is_still_missing_counts_in_holm():
    assert holm([0.02, None, None]) == [pytest.approx(0.06), None, None]


def winners(random, gain, seeds=3):
    """One simulated sweep of three sizes, with a true gain in its first variant."""
    differences = []
    for size in range(3):
        table = random.normal(0, 0.02, seeds) + random.normal(0, 0.005, (5, seeds))
        table[1] += gain * (size == 0)
        model = Blocks(table)
        differences += [model.difference(variant, 0) for variant in range(1, 5)]
    return [p < ALPHA and d.value > 0 for p, d in zip(holm([d.p for d in differences]), differences, strict=True)]


def test_winner_is_rarely_declared_without_an_effect_and_found_with_one():
    random = np.random.default_rng(0)
    assert np.mean([any(winners(random, 0)) for _ in range(2000)]) <= 0.05
    assert np.mean([winners(random, 0.04)[0] for _ in range(200)]) > 0.99


def test_detectable_gain_is_detected_about_four_times_in_five():
    random, gain = np.random.default_rng(0), detectable_gain(0.005 * (2 / 3) ** 0.5, 8, 12)
    assert np.mean([winners(random, gain)[0] for _ in range(600)]) == pytest.approx(0.8, abs=0.06)


def test_seeds_needed_do_settle_one_point():
    random = np.random.default_rng(1)
    seeds = seeds_needed(Estimate(0, 3, 0.005 * (2 / 3) ** 0.5, 8), 0.01, 5, 12)
    assert 0.75 < np.mean([winners(random, 0.01, seeds)[0] for _ in range(400)]) < 0.92


def test_only_seeds_that_both_sides_have_are_used():
    model = Blocks(np.array([[0.1, 0.2, 0.9], [0.2, 0.4, np.nan], [np.nan, np.nan, 1.0], [np.nan] * 3]))
    assert (model.difference(1, 0).value, model.difference(1, 0).seeds) == (pytest.approx(0.15), 2)
    assert model.difference(2, 0).p is None
    assert model.difference(3, 0) is None


def test_runs_that_all_score_zero_show_no_difference():
    assert Blocks(np.zeros((3, 3))).difference(1, 0).p == 1

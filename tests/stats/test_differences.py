import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import sem, ttest_rel
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from benchmarks import verdicts
from sweep.stats.collapse import collapsed
from sweep.stats.correction import Correction, holm
from sweep.stats.differences import ALPHA, Blocks, Estimate
from sweep.stats.power import detectable_gain, seeds_needed


def tables(variants, seeds, draw):
    table = np.random.default_rng(draw).normal(0.4, 0.01, (variants, seeds))
    return table, pd.DataFrame([(v, s, y) for (v, s), y in np.ndenumerate(table)], columns=["variant", "seed", "score"])


@given(st.integers(2, 6), st.integers(2, 5), st.integers(0, 1000))
def test_error_is_the_largest_of_least_squares_and_the_paired_ones(variants, seeds, draw):
    table, frame = tables(variants, seeds, draw)
    fit, pairs = smf.ols("score ~ C(variant) + C(seed)", frame).fit(), table[1:] - table[0]
    for variant in range(1, variants):
        ours, term = Blocks(table).difference(variant, 0), f"C(variant)[T.{variant}]"
        error = max(fit.bse[term], sem(pairs[variant - 1]), np.sqrt(np.mean(sem(pairs, axis=1) ** 2)))
        expected = [fit.params[term], error, fit.df_resid, sem(pairs.mean(0))]
        assert [ours.value, ours.error, ours.degrees, ours.shared_error] == pytest.approx(expected, rel=1e-6, abs=1e-12)
        assert (ours.interval()[0] * ours.interval()[1] > 0) == (Correction((1,)).p_values([ours])[0] < ALPHA)
    assert Blocks(table).p_all_alike() == pytest.approx(anova_lm(fit)["PR(>F)"]["C(variant)"])


@given(st.integers(2, 10), st.integers(0, 1000))
def test_one_variant_gets_the_paired_t_test(seeds, draw):
    table = tables(2, seeds, draw)[0]
    ours, expected = Blocks(table).difference(1, 0), ttest_rel(table[1], table[0])
    assert [*Correction((1,)).p_values([ours]), *ours.interval()] == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )


@settings(max_examples=15)  # statsmodels collects garbage in each call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_holm_is_statsmodels_holm(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_comparison_that_is_still_missing_counts_in_holm():
    assert holm([0.02, None, None]) == [pytest.approx(0.06), None, None]


@pytest.mark.parametrize("case", list(verdicts.CASES)[:6])
def test_false_winners_stay_within_the_level(case):
    """A quick `make bench-verdicts`. The mean of these 3,000 sweeps has an error of 0.3%."""
    rates = [
        verdicts.false_winners(case, *design, 500) for design in [(1, 2), (4, 2), (4, 3), (4, 10), (20, 3), (20, 5)]
    ]
    assert np.mean(rates) < 0.025 + 0.006
    assert max(rates) < 0.05


def test_most_of_the_power_of_plain_pooling_remains():
    ours, pooled = verdicts.power(3.45, 1, 2000)
    assert pooled == pytest.approx(0.8, abs=0.03)
    assert ours / pooled > 0.72


@pytest.mark.parametrize(("variants", "seeds"), [(1, 2), (4, 3), (4, 10)])
def test_detectable_gain_is_detected_four_times_in_five(variants, seeds):
    assert verdicts.stated_power(variants, seeds, 1500) == pytest.approx(0.8, abs=0.03)


def test_seeds_needed_grow_with_a_smaller_gain_and_with_earlier_looks():
    seen, correction = Estimate(0, 3, 0.008, 8), Correction((5, 5))
    seeds = seeds_needed(seen, 0.01, 4, correction)
    assert seeds_needed(seen, detectable_gain(seen, 4, correction), 4, correction) == 3
    assert 3 < seeds_needed(seen, 0.02, 4, correction) < seeds < seeds_needed(seen, 0.01, 4, correction, looks=[2])
    assert seeds_needed(seen, 1e-5, 4, correction) is None


def test_only_a_run_far_below_its_like_has_collapsed():
    assert collapsed(np.array([[0.5, 0.1, np.nan], [0.5, 0.51, 0.49], [0.1, 0.11, 0.1]])) == [(0, 1)]
    assert collapsed(np.array([[0.25, 0.17, 0.22], [0.2, 0.24, 0.19], [0.18, 0.22, 0.26]])) == []


def test_only_seeds_that_both_sides_have_are_used():
    model = Blocks(np.array([[0.1, 0.2, 0.9], [0.2, 0.4, np.nan], [np.nan, np.nan, 1.0], [np.nan] * 3]))
    assert (model.difference(1, 0).value, model.difference(1, 0).seeds) == (pytest.approx(0.15), 2)
    assert model.difference(2, 0).p_pooled is None
    assert model.difference(3, 0) is None


def test_runs_that_all_score_zero_show_no_difference():
    assert Blocks(np.zeros((3, 3))).difference(1, 0).p_pooled == 1

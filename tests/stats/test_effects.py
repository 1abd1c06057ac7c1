from itertools import combinations

import numpy as np
import pytest

from sweep.stats.differences import Blocks
from sweep.stats.effects import weights_of

EVERY = [frozenset(row) for size in range(4) for row in combinations("abc", size)]
CUMULATIVE = [frozenset("abc"[:size]) for size in range(4)]


def score(row):
    return 2 * ("a" in row) - ("b" in row) + 3 * (row >= {"a", "b"})


@pytest.mark.parametrize(
    ("rows", "changes", "truth"),
    [(EVERY, "a", 3.5), (EVERY, "c", 0), (EVERY, "ab", 3), (EVERY, "bc", 0), (CUMULATIVE, "b", 2)],
)
@pytest.mark.parametrize("baseline_noise", [1, 2])
def test_planted_effect_is_recovered_within_its_interval(rows, changes, truth, baseline_noise):
    random, weights = np.random.default_rng(0), weights_of(changes, rows)
    noise = np.array([baseline_noise] + [1] * (len(rows) - 1))[:, None]
    means = np.array([*map(score, rows)])[:, None]
    tables = (means + 5 * random.normal(size=3) + noise * random.normal(size=(len(rows), 3)) for _ in range(1500))
    estimates = [Blocks(table).weighted(weights) for table in tables]
    assert np.mean([found.value for found in estimates]) == pytest.approx(truth, abs=0.08)
    assert np.mean([low < truth < high for low, high in (found.interval() for found in estimates)]) > 0.94


def test_rows_that_do_not_show_an_effect_give_none():
    assert weights_of("ab", CUMULATIVE) == weights_of("a", [frozenset(), frozenset("ab")]) == {}
    assert Blocks(np.ones((2, 3))).weighted({}) is None

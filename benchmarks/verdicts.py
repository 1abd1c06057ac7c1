"""How often the verdicts are wrong, and how often they find a gain, in simulated sweeps."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from scipy.special import stdtr

from sweep.stats.correction import Correction, holm
from sweep.stats.differences import ALPHA, Blocks
from sweep.stats.power import detectable_gain

SEEDS, VARIANTS, RATIOS = (2, 3, 5, 10), (1, 4, 20), 4
COLLAPSE = 25  # standard deviations that a collapsed run loses
CASES = {
    "equal noise": lambda random, shape: random.normal(size=shape),
    "baseline twice as noisy": lambda random, shape: scaled(random.normal(size=shape), 0, 2),
    "baseline half as noisy": lambda random, shape: scaled(random.normal(size=shape), 0, 0.5),
    "heavy tails (t, 3 degrees)": lambda random, shape: random.standard_t(3, shape),
    "one run in twenty collapses": lambda random, shape: (
        random.normal(size=shape) - COLLAPSE * (random.random(shape) < 0.05)
    ),
    "narrowed to the leader": lambda random, shape: random.normal(size=shape),
    "baseline four times as noisy": lambda random, shape: scaled(random.normal(size=shape), 0, 4),
    "one variant three times as noisy": lambda random, shape: scaled(random.normal(size=shape), 1, 3),
}


def scaled(table: np.ndarray, row: int, factor: float) -> np.ndarray:
    table[row] *= factor
    return table


def judged(table: np.ndarray) -> tuple[list[bool], list, Correction]:
    """Whether each variant is called better, and after them each attention over its four ratios."""
    model, variants = Blocks(table), range(1, len(table))
    members = [[variant] for variant in variants] + [
        variants[i : i + RATIOS] for i in range(0, len(variants) - 1, RATIOS)
    ]
    estimates, correction = [model.contrast(list(rows), 0) for rows in members], Correction((len(members),))
    better = [p < ALPHA and found.value > 0 for p, found in zip(correction.p_values(estimates), estimates, strict=True)]
    return better, estimates, correction


def judged_by_pooling(table: np.ndarray) -> list[bool]:
    """The yardstick for power: one pooled variance and Holm, which holds its level only under equal noise."""
    variants, seeds = len(table) - 1, table.shape[1]
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    degrees, gains = variants * (seeds - 1), (table[1:] - table[0]).mean(1)
    p_values = 2 * stdtr(degrees, -abs(gains) / np.sqrt(2 * np.square(residuals).sum() / degrees / seeds))
    return [p < ALPHA and gain > 0 for p, gain in zip(holm(p_values.tolist()), gains, strict=True)]


def false_winners(case: str, variants: int, seeds: int, sweeps: int) -> float:
    random, wrong = np.random.default_rng([list(CASES).index(case), variants, seeds]), 0
    for _ in range(sweeps):
        table = CASES[case](random, (variants + 1, seeds)) + random.normal(0, 2, seeds)
        better = judged(table)[0]
        # A narrowed grid keeps its other variants in the correction, and its user reads the leader's row.
        wrong += better[table[1:].mean(1).argmax()] if case == "narrowed to the leader" else any(better)
    return wrong / sweeps


def power(gain: float, gaining: int, sweeps: int) -> tuple[float, float]:
    """Ours and the yardstick's, with three seeds and four variants, of which the first `gaining` gain."""
    tables = np.random.default_rng(0).normal(size=(sweeps, 5, 3))
    tables[:, 1 : 1 + gaining] += gain
    looked_at = slice(None) if gaining == RATIOS else slice(gaining)
    found = [(any(judged(table)[0][looked_at]), any(judged_by_pooling(table)[looked_at])) for table in tables]
    return tuple(np.mean(found, 0))


def stated_power(variants: int, seeds: int, sweeps: int) -> float:
    """How often the gain that one sweep says it could have detected is detected in another."""
    random, found = np.random.default_rng([variants, seeds]), 0
    for _ in range(sweeps):
        first, second = random.normal(size=(2, variants + 1, seeds))
        _, estimates, correction = judged(first)
        second[1] += detectable_gain(estimates[0], variants, correction)
        found += judged(second)[0][0]
    return found / sweeps


def main(sweeps: int) -> None:
    designs = list(product(VARIANTS, SEEDS))
    print("| Percent of sweeps, by variants × seeds |", " | ".join(f"{k}×{n}" for k, n in designs), "|")
    print("|:--|" + "--:|" * len(designs))
    with ProcessPoolExecutor() as pool:
        lines = {case: [pool.submit(false_winners, case, *design, sweeps) for design in designs] for case in CASES}
        lines["stated gain is detected"] = [pool.submit(stated_power, *design, sweeps) for design in designs]
        powers = {key: pool.submit(power, *key, sweeps) for key in product((2, 3, 3.45, 4.5), (1, RATIOS))}
        for name, rates in lines.items():
            print(f"| {name} |", " | ".join(f"{100 * rate.result():.1f}" for rate in rates), "|", flush=True)
        print("\n| Gain (standard deviations) | Variants gaining | Power | By pooling | Share |\n|--:|--:|--:|--:|--:|")
        for (gain, gaining), found in powers.items():
            ours, pooled = found.result()
            print(f"| {gain} | {gaining} | {ours:.1%} | {pooled:.1%} | {ours / pooled:.0%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=10_000)
    main(parser.parse_args().sweeps)

"""What `--settle` costs and how often it errs, in simulated sweeps. A run's noise is 1."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.verdicts import CASES, scaled
from sweep.stats.correction import Correction
from sweep.stats.differences import ALPHA, Blocks
from sweep.stats.settling import Design, settle
from sweep.stats.spending import leeway_by_hand

FIXED_SEEDS = {1.0: 20, 0.64: 48}  # by gain: Holm's correction over four variants, 5% one-sided, power 80%
TRUTHS = {"none gains": (0, 0, 0, 0), "one gains": (1, 0, 0, 0), "all gain": (0.8, 1, 0.8, 0.4)}
NOISES = {name: draw for name, draw in CASES.items() if name != "narrowed to the leader"}
NOISES["baseline without noise"] = lambda random, shape: scaled(random.normal(size=shape), 0, 0)
# Where some runs are far noisier, gains are multiples of the noise over all runs.
POOLED = {
    "one run in twenty collapses": 5.5,
    "baseline four times as noisy": 2,
    "one variant three times as noisy": 1.6,
}
SCORE, FIRST_ROUND, SEEDS_DRAWN, STUBBORN_SEEDS = 100, 3, 1000, 80
BY_HAND = {"3, then 6": (3, 6), "3, 6, 12, 24, 48": (3, 6, 12, 24, 48), "each of 3 to 30": range(3, 31)}


def design_for(gain: float, variants: int) -> Design:
    return Design(gain, gain, Correction((variants,)), (FIRST_ROUND,) * (variants + 1), FIRST_ROUND)


def tables(noise: str, gains, sweeps: int, seeds: int = SEEDS_DRAWN):
    random = np.random.default_rng([list(NOISES).index(noise), len(gains), round(100 * sum(gains))])
    for _ in range(sweeps):
        luck = NOISES[noise](random, (len(gains) + 1, seeds)) / POOLED.get(noise, 1) + random.normal(0, 2, seeds)
        yield SCORE + luck + np.array([0, *gains])[:, None]


def outcomes(gain: float, truth: tuple, sweeps: int, noise: str = "equal noise") -> dict[str, float]:
    rows, gains = [], gain * np.array(truth)
    for table in tables(noise, gains, sweeps):
        course = settle(table, design_for(gain, len(truth)))
        states = np.array([standing.state for standing in course.standings.values()])
        low, high = np.transpose([standing.estimate.interval() for standing in course.standings.values()])
        rows.append(
            {
                "runs": sum(course.seeds),
                "false": any(states[gains == 0] == "won"),
                "found": any(states[gains > 0] == "won"),
                "ruled out": any(states[gains == gain] == "ruled out"),
                "covered": np.mean((low <= gains) & (gains <= high)),
            }
        )
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def stubborn(noise: str, variants: int, sweeps: int) -> float:
    """False winners for someone who keeps lowering the gain, so that nothing is ever dropped."""
    design = replace(design_for(1.0, variants), gain=1e-6)
    courses = (settle(table, design) for table in tables(noise, [0] * variants, sweeps, STUBBORN_SEEDS))
    return sum(any(s.state == "won" for s in course.standings.values()) for course in courses) / sweeps


def by_hand(looks, variants: int, sweeps: int) -> float:
    """False winners for someone who adds seeds until there is one."""

    def has_winner(table: np.ndarray) -> bool:
        model, leeway = Blocks(table), leeway_by_hand(looks, table.shape[1], variants)
        found = [replace(model.difference(row, 0), leeway=leeway) for row in range(1, len(table))]
        return any(
            p < ALPHA and e.value > 0 for p, e in zip(Correction((variants,)).p_values(found), found, strict=True)
        )

    drawn = tables("equal noise", [0] * variants, sweeps, looks[-1])
    return sum(any(has_winner(table[:, :seeds]) for seeds in looks) for table in drawn) / sweeps


def costs(pool: ProcessPoolExecutor, sweeps: int) -> None:
    print("| Gain | Truth | False winner | Gain established | Called ruled out | Intervals hold | Runs | Share |")
    print("|--:|:--|--:|--:|--:|--:|--:|--:|")
    cases = {
        (gain, name): pool.submit(outcomes, gain, TRUTHS[name], sweeps) for gain, name in product(FIXED_SEEDS, TRUTHS)
    }
    shares = []
    for (gain, name), case in cases.items():
        found = case.result()
        shares.append(found["runs"] / 5 / FIXED_SEEDS[gain])
        rates = " | ".join(f"{found[key]:.1%}" for key in ("false", "found", "ruled out", "covered"))
        print(f"| {gain} | {name} | {rates} | {found['runs']:.1f} | {shares[-1]:.3f} |", flush=True)
    print(f"\nMean share of the fixed design's runs: {np.mean(shares):.3f}\n")


def errors(pool: ProcessPoolExecutor, sweeps: int) -> None:
    print("| False winners | Gain 1 | Gain 0.64 | Nothing is ever dropped |\n|:--|--:|--:|--:|")
    cases = [*product(NOISES, [4]), ("equal noise", 1), ("baseline without noise", 2)]
    lines = {
        f"{noise}, {count} variants": (
            [pool.submit(outcomes, gain, (0,) * count, sweeps, noise) for gain in FIXED_SEEDS],
            pool.submit(stubborn, noise, count, sweeps // 4),
        )
        for noise, count in cases
    }
    for name, (usual, worst) in lines.items():
        rates = " | ".join(f"{case.result()['false']:.1%}" for case in usual)
        print(f"| {name} | {rates} | {worst.result():.1%} |", flush=True)


def hand(pool: ProcessPoolExecutor, sweeps: int) -> None:
    print("\n| False winners, seeds added by hand | 1 variant | 4 variants |\n|:--|--:|--:|")
    lines = {name: [pool.submit(by_hand, looks, count, sweeps) for count in (1, 4)] for name, looks in BY_HAND.items()}
    for name, rates in lines.items():
        print(f"| {name} |", " | ".join(f"{rate.result():.1%}" for rate in rates), "|", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (costs, errors, hand)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=10_000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as workers:
        for part in arguments.parts:
            parts[part](workers, arguments.sweeps)

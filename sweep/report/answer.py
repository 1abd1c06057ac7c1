"""The answer in a few sentences. A lead that is not established is never worded as a gain."""

from collections import Counter
from itertools import count, islice

from sweep.report.collect import Sweep, gflops, params
from sweep.report.compare import BETTER, UNDETECTED, WORSE, Comparison, Row
from sweep.report.document import Block, Bullets, Command, number, points
from sweep.report.tables import extra

ENOUGH_SEEDS = 3
MAX_LISTED = 20


def answer(comparison: Comparison, folder: str) -> list[Block]:
    """`folder` is how the command that adds seeds names the sweep."""
    sweep = comparison.sweep
    blocks: list[Block] = [Bullets([f"{group}: {_for_group(comparison, group)}" for group in comparison.groups])]
    if len(sweep.seeds) == 1:
        more = islice((seed for seed in count() if seed not in sweep.seeds), ENOUGH_SEEDS - 1)
        blocks += [
            "With one seed there is no verdict: the seed alone moves mAP by about as much as attention does, and one "
            "run cannot tell the two apart. "
            f"This adds seeds and reuses what is done{', from this folder' if folder == '.' else ''}:",
            Command(f"ca-sweep run {folder} --seeds {','.join(map(str, [*sweep.seeds, *more]))}"),
        ]
    return blocks + _unfinished(sweep)


def _for_group(comparison: Comparison, group: str) -> str:
    rows, leader = comparison.groups[group], comparison.leader(group)
    reference = comparison.against or "the baseline"
    if leader is None:
        return f"nothing to compare with {reference} so far."
    verdicts = {verdict: [row.variant.name for row in rows if row.verdict() == verdict] for verdict in (BETTER, WORSE)}
    if verdicts[BETTER]:
        sentences = [f"a gain over {reference} is established for {', '.join(verdicts[BETTER])}."]
    else:
        sentences = [f"no gain over {reference} is established."]
    sentences.append(_leader(leader, reference, comparison.count))
    if verdicts[WORSE]:
        sentences.append(f"Established as worse: {', '.join(verdicts[WORSE])}.")
    if outlook := comparison.outlook(leader):
        sentences.append(f"These seeds could have detected a true difference of {points(outlook.detectable)} points.")
        if outlook.seeds and outlook.hours:
            sentences.append(
                f"Settling one point would take {outlook.seeds} seeds, about {outlook.hours:,.1f} more device hours."
            )
    return " ".join(sentences)


def _leader(row: Row, reference: str, comparisons: int) -> str:
    assert row.gain is not None
    ends = row.gain.interval()
    interval = f"95% interval {points(ends[0], '+z.2f')} to {points(ends[1], '+z.2f')}" if ends else "one seed"
    standing = {BETTER: "", WORSE: "", None: ", which may be noise"}.get(row.verdict(), ", which is within the noise")
    if row.verdict() == UNDETECTED and ends and ends[0] * ends[1] > 0:
        standing = f", which is not established once the sweep's {comparisons} comparisons are allowed for"
    return (
        f"The highest-scoring variant is {row.variant.name}: its mAP50-95 differs from {reference} by "
        f"{points(row.gain.value, '+z.2f')} points ({interval}){standing}, at a cost of "
        f"{number(extra(row, params), '+,.0f')} parameters and {number(extra(row, gflops), '+.4f')} GFLOPs."
    )


def _unfinished(sweep: Sweep) -> list[Block]:
    missing = [folder for folder in sweep.folders if sweep.states[folder.run.run_id] != "done"]
    if not missing:
        return []
    states = Counter(sweep.states[folder.run.run_id] for folder in missing)
    items = [
        f"{folder.run.label}: {sweep.states[folder.run.run_id]}" + (f": {cause}" if (cause := folder.failure()) else "")
        for folder in sorted(missing, key=lambda folder: sweep.states[folder.run.run_id] != "failed")[:MAX_LISTED]
    ]
    return [
        f"The sweep is unfinished: {', '.join(f'{number} {state}' for state, number in states.items())}, of "
        f"{len(sweep.folders)} runs. Each variant's figures use only the seeds that it and its reference both have.",
        Bullets(items + ([f"and {more} more, which runs.csv lists"] if (more := len(missing) - len(items)) else [])),
    ]

"""The answer in a few sentences. A lead that is not established is never worded as a gain."""

from collections import Counter
from itertools import count, islice

import numpy as np

from sweep.config.metrics import METRICS
from sweep.report.collect import Sweep, gflops, params, score
from sweep.report.compare import BETTER, UNDETECTED, WORSE, Comparison, Contrast, Row, Series
from sweep.report.document import Block, Bullets, Command, number, points
from sweep.report.ratios import rank
from sweep.report.settled import cost, headline
from sweep.report.tables import extra
from sweep.stats.differences import has_learned

ENOUGH_SEEDS = 3
MAX_LISTED = 20


def answer(comparison: Comparison, folder: str) -> list[Block]:
    """`folder` is how the command that adds seeds names the sweep."""
    sweep, where = comparison.sweep, ", from this folder" if folder == "." else ""
    blocks: list[Block] = [Bullets([f"{group}: {_for_group(comparison, group)}" for group in comparison.groups])]
    if comparison.against:
        blocks.insert(0, f"Exploratory: all comparisons are with {comparison.against}, not with the baseline.")
    if len(sweep.seeds) == 1 and not sweep.manifest.runs[0].spec.is_continued:
        more = islice((seed for seed in count() if seed not in sweep.seeds), ENOUGH_SEEDS - 1)
        blocks += [
            "With one seed there is no verdict: the seed alone moves mAP by about as much as attention does, and one "
            "run cannot tell the two apart. "
            f"This adds seeds and reuses what is done{where}:",
            Command(f"ca-sweep run {folder} --seeds {','.join(map(str, [*sweep.seeds, *more]))}"),
        ]
    elif gain := _gain_to_settle(comparison):
        blocks += [
            f"This adds seeds only where the answer is open, until it is settled{where}:",
            Command(f"ca-sweep run {folder} --settle {gain:g}"),
        ]
    return blocks + _unfinished(sweep)


def _gain_to_settle(comparison: Comparison) -> float | None:
    """In points, if a group is undecided and no rounds are asked for."""
    if comparison.against or comparison.sweep.manifest.config.get("settle"):
        return None
    for group, rows in comparison.groups.items():
        verdicts = {row.verdict() for row in rows}
        if group in comparison.rounds and comparison.rounds[group].course.waiting:
            return comparison.rounds[group].settling.gain
        if UNDETECTED in verdicts and BETTER not in verdicts:
            return 1
    return None


def _for_group(comparison: Comparison, group: str) -> str:
    rows, leader = comparison.groups[group], comparison.leader(group)
    reference, title = comparison.against or "the baseline", METRICS[comparison.metric].title
    table = comparison.table(group, score(comparison.metric))
    if not np.isnan(table).all() and not has_learned(table):
        return (
            f"nothing was learned, so there is no verdict: no variant's {title} reaches one point. Likely causes are "
            "too few epochs for a start from scratch (try --pretrained), labels that do not match their images, "
            "objects of a few pixels at this imgsz, and a learning rate that is far off."
        )
    if rows[0].variant.spec.is_continued and rows[0].seeds:
        best = max(rows[0].variant.done.values(), key=lambda done: score(comparison.metric)(done) or 0)
        weights = best.folder.weights("best").relative_to(comparison.sweep.store.path).as_posix()
        return f"trained further, to {points(score(comparison.metric)(best))} points of {title}. Its weights: {weights}"
    if leader is None:
        failed = [row.variant.name for row in rows if row.variant.failures]
        return (
            f"no comparison, since {', '.join(failed)} failed."
            if failed
            else f"nothing to compare with {reference} so far."
        )
    named = {verdict: [row.variant.name for row in rows if row.verdict() == verdict] for verdict in (BETTER, WORSE)}
    sentences = [_for_series(comparison, series, reference) for series in comparison.series[group] if series.gain]
    if is_settled := group in comparison.rounds and not comparison.against:
        sentences.insert(0, headline(comparison, group))
    elif comparison.is_awaited(group):
        sentences.insert(0, "no verdict until all of its runs have ended.")
    elif named[BETTER]:
        sentences.append(
            f"{'A' if sentences else 'a'} gain over {reference} is established for {', '.join(named[BETTER])}."
        )
    elif sentences:
        sentences.append("No single variant's gain is established.")
    else:
        sentences.append(f"no gain over {reference} is established.")
    if named[WORSE]:
        sentences.append(f"Established as worse: {', '.join(named[WORSE])}.")
    for verdict, word in ((BETTER, "helps"), (WORSE, "harms")):
        effects = (effect for effect in comparison.effects[group] if effect.is_tested)
        if names := [effect.names[0] for effect in effects if effect.finding().verdict == verdict]:
            sentences.append(f"Over all the rows that bear on it, {' and '.join(f'{name} {word}' for name in names)}.")
    if is_settled:
        return " ".join([*sentences, cost(comparison.rounds[group])]).strip()
    sentences.append(_leader(comparison, leader, reference))
    if outlook := comparison.outlook(leader):
        gain = f"a true gain of {points(outlook.detectable)} points" if outlook.detectable < 1 else "no possible gain"
        sentences.append(f"These seeds could have detected {gain} four times in five.")
        if outlook.seeds and outlook.hours:
            sentences.append(
                f"Settling one point by hand would take {outlook.seeds} seeds, about {outlook.hours:,.1f} more "
                "device hours."
            )
    return " ".join(sentences)


def _for_series(comparison: Comparison, series: Series, reference: str) -> str:
    """Whether the attention helps at all, and only then which ratio."""
    verdict = series.finding().verdict
    outcome = {BETTER: "helps", WORSE: "harms", UNDETECTED: "has no established effect", None: "has no verdict"}[
        verdict
    ]
    text = f"{series.name} {outcome}. Over its {len(series.rows)} ratios, {_change(comparison, series, reference)}."
    ranking = rank(comparison, series)
    if ranking is None or ranking.differ is None:
        return text
    if ranking.is_established:
        return f"{text} The ratios differ, and {ranking.leader.variant.spec.ratio} is established as the best of them."
    if ranking.differ:
        return f"{text} The ratios differ, but none is established as the best."
    return f"{text} No difference between the ratios is established."


def _leader(comparison: Comparison, row: Row, reference: str) -> str:
    return (
        f"The highest-scoring variant is {row.variant.name}: {_change(comparison, row, reference)}, at a cost of "
        f"{number(extra(row, params), '+,.0f')} parameters and {number(extra(row, gflops), '+.4f')} GFLOPs."
    )


def _change(comparison: Comparison, contrast: Contrast, reference: str) -> str:
    assert contrast.gain is not None
    ends, verdict = contrast.gain.interval(), contrast.finding().verdict
    interval = f"95% interval {points(ends[0], '+z.2f')} to {points(ends[1], '+z.2f')}" if ends else "one seed"
    standing = {BETTER: "", WORSE: "", None: ", which may be noise"}.get(verdict, ", which is within the noise")
    if verdict == UNDETECTED and ends and ends[0] * ends[1] > 0:
        count = comparison.correction.count
        standing = f", which is not established once the sweep's {count} comparisons are allowed for"
    return (
        f"its {METRICS[comparison.metric].title} differs from {reference} by "
        f"{points(contrast.gain.value, '+z.2f')} points ({interval}){standing}"
    )


def _unfinished(sweep: Sweep) -> list[Block]:
    states = {folder: sweep.states[folder.run.run_id] for folder in sweep.folders}
    missing = sorted((folder for folder in states if states[folder] != "done"), key=lambda f: states[f] != "failed")
    if not missing:
        return []
    counts = Counter(states[folder] for folder in missing)
    items = [
        f"{folder.run.label}: {states[folder]}"
        + (" and no longer in the grid" if folder.run.run_id in sweep.manifest.aside else "")
        + (f": {cause}" if (cause := folder.failure()) else "")
        for folder in missing[:MAX_LISTED]
    ]
    more = len(missing) - len(items)
    return [
        f"Not every run is done: {', '.join(f'{number} {state}' for state, number in counts.items())}, of "
        f"{len(sweep.folders)} runs. Each variant's figures use only the seeds that it and its reference both have.",
        Bullets([*items, f"and {more} more, which runs.csv lists"] if more else items),
    ]

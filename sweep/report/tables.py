"""The tables of results. APs are in points."""

import statistics
from collections.abc import Callable, Iterator

import numpy as np

from sweep.config.metrics import METRICS, SIZE_METRICS
from sweep.report.collect import (
    Measure,
    Variant,
    class_score,
    gflops,
    last_score,
    params,
    score,
    score_on_test,
)
from sweep.report.compare import FAILED, LAST, TEST, Comparison, Row
from sweep.report.document import MISSING, Table, mean_and_std, number, points, with_interval
from sweep.report.ratios import rank
from sweep.store.records import GateStats

VARIANTS_ACROSS = 5
MAX_CAUSE = 60  # characters; the answer has all of it


def latency(variant: Variant) -> float | None:
    times = [done.result.latency_ms for done in variant.done.values()]
    return statistics.median(times) if times else None


def extra(row: Row, measure: Measure) -> float | None:
    """How much more than its reference, for what is the same in every seed."""
    mine = row.mean(measure)
    theirs = next((measure(done) for done in row.reference.done.values()), None) if row.reference else None
    return None if mine is None or theirs is None else mine - theirs


def versus(comparison: Comparison) -> str:
    return f"Δ from {comparison.against or 'baseline'}"


def mean_cell(row: Row, measure: Measure) -> str:
    return mean_and_std(row.mean(measure), row.std(measure))


def verdict_cell(row: Row) -> str:
    causes = row.variant.failures.values()
    return f"{FAILED}: {next(iter(causes))[:MAX_CAUSE]}" if causes else row.verdict() or MISSING


def fresh_share(row: Row) -> str:
    return number(row.mean(lambda done: done.result.fresh_share), ".1%") if row.variant.spec.changes else MISSING


def _beside(comparison: Comparison, *metrics: str) -> list[str]:
    return [metric for metric in metrics if metric != comparison.metric]


def brief_table(comparison: Comparison) -> Table:
    """The whole sweep, narrow enough for a terminal."""
    others = _beside(comparison, "map", "map50", *SIZE_METRICS)
    has_ticks = any(row.variant.run.ticks for row in comparison.rows)
    rows = [
        [
            row.variant.run.variant_label,
            *([str(len(row.seeds))] if comparison.rounds else []),
            number(row.mean(lambda done: done.result.params / 1e6), ".3f"),
            mean_cell(row, score(comparison.metric)),
            with_interval(row.gain),
            *(points(row.mean(score(metric)), ".1f") for metric in others),
            *([fresh_share(row)] if has_ticks else []),
            verdict_cell(row),
        ]
        for row in comparison.rows
    ]
    titles = [METRICS[metric].title for metric in (comparison.metric, *others)]
    header = ["Variant", *(["Seeds"] if comparison.rounds else []), "Params (M)", titles[0], versus(comparison)]
    header += titles[1:]
    header += ["Fresh", "Verdict"] if has_ticks else ["Verdict"]
    return Table("Validation, best epoch, in points", header, rows, (0, len(header) - 1))


def cost_table(group: str, rows: list[Row]) -> Table:
    cells = [
        [
            row.variant.name,
            number(row.mean(params), ",.0f"),
            number(extra(row, params), "+,.0f"),
            number(row.mean(gflops), ".4f"),
            number(extra(row, gflops), "+.4f"),
            number(latency(row.variant), ".2f"),
        ]
        for row in rows
    ]
    header = ["Variant", "Parameters", "Δ", "GFLOPs", "Δ", "Latency (ms)"]
    return Table(f"{group}: cost at {rows[0].variant.spec.recipe.imgsz} px", header, cells)


def map_table(comparison: Comparison, group: str) -> Table:
    others = _beside(comparison, "map", "map50", "map75")
    cells = [
        [
            row.variant.name,
            str(len(row.seeds)),
            mean_cell(row, score(comparison.metric)),
            with_interval(row.gain),
            number(row.finding().p, ".3g"),
            verdict_cell(row),
            *(mean_cell(row, score(metric)) for metric in others),
        ]
        for row in comparison.groups[group]
    ]
    titles = [METRICS[metric].title for metric in (comparison.metric, *others)]
    header = ["Variant", "Seeds", titles[0], versus(comparison), "p (corrected)", "Verdict", *titles[1:]]
    return Table(f"{group}: mAP on validation, best epoch", header, cells, (0, 5))


def checkpoint_table(comparison: Comparison, group: str) -> Table:
    views = {LAST: ("Last, val", last_score(comparison.metric))}
    if "test" in comparison.data(group).splits:
        views[TEST] = "Best, test", score_on_test(comparison.metric)
    header, rows = ["Variant", "Best epoch"], comparison.groups[group]
    cells = [[row.variant.name, number(row.mean(lambda done: done.result.best_epoch), ".1f")] for row in rows]
    for key, (title, measure) in views.items():
        header += [title, "Δ", "Reads as"]
        for line, row in zip(cells, rows, strict=True):
            line += [mean_cell(row, measure), with_interval(row.finding(key).estimate), row.verdict(key) or MISSING]
    caption = f"{group}: {METRICS[comparison.metric].title} at other checkpoints, exploratory"
    return Table(caption, header, cells, (0, 4, 7))


def size_table(comparison: Comparison, group: str) -> Table:
    counts = comparison.data(group).splits["val"].scored_by_size
    header = ["Variant"]
    for metric, count in zip(SIZE_METRICS, counts, strict=True):
        header += [f"{METRICS[metric].title} (n = {count:,})", "Δ"]
    cells = [
        [
            row.variant.name,
            *(
                cell
                for m in SIZE_METRICS
                for cell in (mean_cell(row, score(m)), with_interval(row.finding(m).estimate))
            ),
        ]
        for row in comparison.groups[group]
    ]
    return Table(f"{group}: AP by object size, with the number of objects", header, cells)


def class_tables(comparison: Comparison, group: str) -> Iterator[Table]:
    data, rows = comparison.data(group), comparison.groups[group]

    def cell(row: Row, index: int) -> str:
        means = [row.mean(class_score(index, key)) for key in ("ap", "precision", "recall")]
        return MISSING if means[0] is None else " / ".join(points(mean, ".1f") for mean in means)

    for start in range(0, len(rows), VARIANTS_ACROSS):
        shown = rows[start : start + VARIANTS_ACROSS]
        cells = [
            [name, f"{data.splits['val'].by_class[index]:,}", *(cell(row, index) for row in shown)]
            for index, name in enumerate(data.names)
        ]
        header = ["Class", "Objects", *(row.variant.name for row in shown)]
        yield Table(f"{group}: AP50-95 / precision / recall by class", header, cells)


def ratio_table(comparison: Comparison) -> Table:
    cells = [
        [
            *(group, series.name, with_interval(series.gain), series.finding().verdict or MISSING),
            {True: "yes", False: "not detected", None: MISSING}[ranking.differ],
            str(ranking.leader.variant.spec.ratio) if ranking.is_established else "none established",
        ]
        for group, found in comparison.series.items()
        for series in found
        if (ranking := rank(comparison, series))
    ]
    header = ["Model", "Attention", versus(comparison), "Verdict", "Ratios differ", "Best ratio"]
    return Table(
        f"{METRICS[comparison.metric].title} over all of an attention's ratios", header, cells, (0, 1, 3, 4, 5)
    )


def convergence_table(group: str, rows: list[Row]) -> Table:
    baseline, cells = rows[0].variant.done, []
    for row in rows:
        pairs = [(done.maps, baseline[seed].maps) for seed, done in row.variant.done.items() if seed in baseline]
        reached = [np.flatnonzero(own >= theirs[-1]) + 1 for own, theirs in pairs if len(own) and len(theirs)]
        firsts = [int(epochs[0]) for epochs in reached if len(epochs)]
        mean = statistics.mean(firsts) if firsts else None
        cells.append([row.variant.name, number(mean, ".1f"), f"{len(firsts)} of {len(reached)}"])
    header = ["Variant", "First epoch, mean", "Seeds that reach it"]
    return Table(f"{group}: epochs to reach the baseline's last mAP50-95", header, cells)


def gate_table(group: str, rows: list[Row]) -> Table:
    def cell(gates: list[GateStats]) -> str:
        return f"{statistics.mean(g.spread for g in gates):.4f} ({statistics.mean(g.mean for g in gates):.2f})"

    return _by_layer(f"{group}: gate spread (and mean) by layer", rows, lambda _: True, cell)


def fade_table(group: str, rows: list[Row]) -> Table:
    def cell(gates: list[GateStats]) -> str:
        low, high = (format(end(gate.fade or 0 for gate in gates), "z.3f") for end in (min, max))
        return low if low == high else f"{low} to {high}"

    caption = f"{group}: learned fade-in factors, over seeds. At 0 a module is off, and at 1 it acts as written"
    return _by_layer(caption, rows, lambda gate: gate.fade is not None, cell)


def _by_layer(
    caption: str, rows: list[Row], is_shown: Callable[[GateStats], bool], cell: Callable[[list[GateStats]], str]
) -> Table:
    found: dict[Row, dict[int, list[GateStats]]] = {}
    for row in rows:
        for gate in filter(is_shown, (gate for seed in row.seeds for gate in row.variant.done[seed].result.gates)):
            found.setdefault(row, {}).setdefault(gate.layer, []).append(gate)
    layers = sorted({layer for gates in found.values() for layer in gates})
    cells = [
        [row.variant.name, *(cell(gates[layer]) if layer in gates else MISSING for layer in layers)]
        for row, gates in found.items()
    ]
    return Table(caption, ["Variant", *(f"Layer {layer}" for layer in layers)], cells)


def outlook_table(comparison: Comparison) -> Table:
    cells = [
        [row.variant.run.variant_label, points(found.detectable), number(found.seeds, "d"), number(found.hours, ",.1f")]
        for row in comparison.rows
        if (found := comparison.outlook(row))
    ]
    header = ["Variant", "Smallest detectable gain", "Seeds to settle one point", "Further device hours"]
    return Table("Where no difference was detected", header, cells)

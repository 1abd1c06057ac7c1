"""The tables of results. APs are in points."""

import statistics
from collections.abc import Iterator

from sweep.config.metrics import METRICS, SIZE_METRICS
from sweep.report.collect import Measure, Variant, class_score, gflops, last_map, params, score, test_map
from sweep.report.compare import Comparison, Row, blocks
from sweep.report.document import MISSING, Table, mean_and_std, number, points, with_interval

VARIANTS_ACROSS = 5


def latency(variant: Variant) -> float | None:
    times = [done.result.latency_ms for done in variant.done.values()]
    return statistics.median(times) if times else None


def extra(row: Row, measure: Measure) -> float | None:
    """How much more than its reference, for what is the same in every seed."""
    mine = row.mean(measure)
    theirs = next((measure(done) for done in row.reference.done.values()), None) if row.reference else None
    return None if mine is None or theirs is None else mine - theirs


def _versus(comparison: Comparison) -> str:
    return f"Δ from {comparison.against or 'baseline'}"


def _mean(row: Row, measure: Measure) -> str:
    return mean_and_std(row.mean(measure), row.std(measure))


def main_table(comparison: Comparison) -> Table:
    """The whole sweep, narrow enough for a terminal."""
    rows = [
        [
            row.variant.run.variant_label,
            number(row.mean(lambda done: done.result.params / 1e6), ".3f"),
            _mean(row, score("map")),
            with_interval(row.gain),
            *(points(row.mean(score(metric)), ".1f") for metric in ("map50", *SIZE_METRICS)),
            row.verdict() or MISSING,
        ]
        for row in comparison.rows
    ]
    header = ["Variant", "Params (M)", "mAP50-95", _versus(comparison), "mAP50", "AP_S", "AP_M", "AP_L", "Verdict"]
    return Table("Validation, best epoch, in points", header, rows, (0, 8))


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
    return Table(f"{group}: cost at {rows[0].variant.spec.train.imgsz} px", header, cells)


def map_table(comparison: Comparison, group: str) -> Table:
    cells = [
        [
            row.variant.name,
            str(len(row.seeds)),
            _mean(row, score("map")),
            with_interval(row.gain),
            number(row.p_holm.get("map"), ".3g"),
            row.verdict() or MISSING,
            *(_mean(row, score(metric)) for metric in ("map50", "map75")),
        ]
        for row in comparison.groups[group]
    ]
    header = ["Variant", "Seeds", "mAP50-95", _versus(comparison), "p (Holm)", "Verdict", "mAP50", "mAP75"]
    return Table(f"{group}: mAP on validation, best epoch", header, cells, (0, 5))


def checkpoint_table(group: str, rows: list[Row], *, has_test: bool) -> Table:
    measures: dict[str, Measure] = {"Best, val": score("map"), "Last, val": last_map}
    measures |= {"Best, test": test_map} if has_test else {}
    cells = [
        [
            row.variant.name,
            number(row.mean(lambda done: done.result.best_epoch), ".1f"),
            *(_mean(row, measure) for measure in measures.values()),
        ]
        for row in rows
    ]
    return Table(f"{group}: mAP50-95 by checkpoint", ["Variant", "Best epoch", *measures], cells)


def size_table(comparison: Comparison, group: str) -> Table:
    counts = comparison.sweep.manifest.dataset.splits["val"].scored_by_size
    header = ["Variant"]
    for metric, count in zip(SIZE_METRICS, counts, strict=True):
        header += [f"{METRICS[metric].title} (n = {count:,})", "Δ"]
    cells = [
        [
            row.variant.name,
            *(cell for m in SIZE_METRICS for cell in (_mean(row, score(m)), with_interval(row.differences.get(m)))),
        ]
        for row in comparison.groups[group]
    ]
    return Table(f"{group}: AP by object size, with the number of objects", header, cells)


def class_tables(comparison: Comparison, group: str) -> Iterator[Table]:
    data, rows = comparison.sweep.manifest.dataset, comparison.groups[group]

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


def ratio_series(rows: list[Row]) -> dict[str, list[Row]]:
    """The variants that differ only in the ratio."""
    series: dict[str, list[Row]] = {}
    for row in rows:
        if ratio := row.variant.spec.ratio:
            series.setdefault(row.variant.name.replace(f"-r{ratio}", ""), []).append(row)
    return series


def ratio_table(comparison: Comparison) -> Table:
    cells = []
    for group, rows in comparison.groups.items():
        model = blocks([row.variant for row in rows], score("map"), comparison.sweep.seeds)
        for name, series in ratio_series(rows).items():
            gains = {row: gain.value for row in series if (gain := model.difference(rows.index(row), 0))}
            if len(gains) > 1:
                first, second = sorted(gains, key=gains.__getitem__, reverse=True)[:2]
                lead = model.difference(rows.index(first), rows.index(second))
                ratios = [str(row.variant.spec.ratio) for row in (first, second)]
                verdict = first.verdict() or MISSING
                cells.append(
                    [group, name, ratios[0], with_interval(first.gain), verdict, ratios[1], with_interval(lead)]
                )
    header = ["Model", "Attention", "Leading ratio", _versus(comparison), "Verdict", "Runner-up", "Δ from runner-up"]
    return Table("The ratio with the highest mAP50-95", header, cells, (0, 1, 4))


def convergence_table(group: str, rows: list[Row]) -> Table:
    baseline, cells = rows[0].variant, []
    for row in rows:
        seeds = [seed for seed in row.variant.done if seed in baseline.done]
        firsts = []
        for seed in seeds:
            epochs = row.variant.done[seed].epochs
            firsts += epochs["epoch"][epochs["map"] >= baseline.done[seed].epochs["map"].iloc[-1]].tolist()[:1]
        mean = statistics.mean(firsts) if firsts else None
        cells.append([row.variant.name, number(mean, ".1f"), f"{len(firsts)} of {len(seeds)}"])
    header = ["Variant", "First epoch, mean", "Seeds that reach it"]
    return Table(f"{group}: epochs to reach the baseline's last mAP50-95", header, cells)


def gate_table(group: str, rows: list[Row]) -> Table:
    gated = [row for row in rows if row.variant.spec.changes]
    layers = sorted({gate.layer for row in gated for done in row.variant.done.values() for gate in done.result.gates})

    def cell(row: Row, layer: int) -> str:
        gates = [gate for seed in row.seeds for gate in row.variant.done[seed].result.gates if gate.layer == layer]
        if not gates:
            return MISSING
        return f"{statistics.mean(g.spread for g in gates):.4f} ({statistics.mean(g.mean for g in gates):.2f})"

    cells = [[row.variant.name, *(cell(row, layer) for layer in layers)] for row in gated if layers]
    return Table(f"{group}: gate spread (and mean) by layer", ["Variant", *(f"Layer {n}" for n in layers)], cells)


def outlook_table(comparison: Comparison) -> Table:
    cells = [
        [row.variant.run.variant_label, points(found.detectable), number(found.seeds, "d"), number(found.hours, ",.1f")]
        for row in comparison.rows
        if (found := comparison.outlook(row))
    ]
    header = ["Variant", "Smallest detectable gain", "Seeds to settle one point", "Further device hours"]
    return Table("Where no difference was detected", header, cells)

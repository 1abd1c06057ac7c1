"""The tables of a sweep with `changes`, and of one with several datasets."""

from sweep.config.metrics import METRICS
from sweep.report.collect import gflops, score
from sweep.report.compare import Comparison, Row
from sweep.report.document import MISSING, TICK, Block, Table, number, points, with_interval
from sweep.report.tables import fresh_share, mean_cell, verdict_cell, versus

EFFECTS_NOTE = (
    "A change's effect is its mean gain over all pairs of rows that differ in it alone. An interaction is how much "
    "more two changes give together than their two gains add up to. Interactions are exploratory."
)
FRESH_NOTE = "Fresh is the share of a row's parameters that did not start as its baseline's."


def tick_blocks(comparison: Comparison) -> list[Block]:
    groups = [group for group in comparison.groups if comparison.changes(group)]
    tables = [table for group in groups for table in (tick_table(comparison, group), effect_table(comparison, group))]
    return [*tables, f"{FRESH_NOTE} {EFFECTS_NOTE}"] if groups else []


def tick_table(comparison: Comparison, group: str) -> Table:
    changes, rows = comparison.changes(group), comparison.groups[group]
    others = [metric for metric in ("map", "map50") if metric != comparison.metric]
    cells = [
        [
            *(TICK if change in row.variant.run.ticks else "" for change in changes),
            number(row.mean(lambda done: done.result.params / 1e6), ".3f"),
            number(row.mean(gflops), ".2f"),
            *(points(row.mean(score(metric)), ".1f") for metric in others),
            mean_cell(row, score(comparison.metric)),
            with_interval(row.gain),
            fresh_share(row),
            verdict_cell(row),
        ]
        for row in rows
        if row.variant.run.ticks or not row.variant.spec.changes
    ]
    titles = [METRICS[metric].title for metric in (*others, comparison.metric)]
    header = [*changes.values(), "Params (M)", "GFLOPs", *titles, versus(comparison), "Fresh", "Verdict"]
    models = dict.fromkeys(row.variant.spec.network.model for row in rows if row.variant.spec.is_another_generation)
    mark = f". Rows built on {' or '.join(models)} compare models, and are no ablation" if models else ""
    return Table(f"{group}: ablation, in points{mark}", header, cells, (*range(len(changes)), len(header) - 1))


def effect_table(comparison: Comparison, group: str) -> Table:
    cells = [
        [
            " × ".join(effect.names),
            str(len(effect.weights)),
            with_interval(effect.gain),
            "exploratory" if len(effect.names) > 1 else effect.finding().verdict or MISSING,
        ]
        for effect in comparison.effects[group]
    ]
    caption = f"{group}: effects on {METRICS[comparison.metric].title}, in points"
    return Table(caption, ["Change", "Rows used", "Effect", "Verdict"], cells, (0, 3))


def dataset_table(comparison: Comparison) -> Table:
    """Each variant beside itself on the other datasets. It has no rows where there is only one."""
    found: dict[str, dict[str, Row]] = {}
    for row in comparison.rows:
        run = row.variant.run
        if name := run.extra_axes.get("dataset"):
            axes = {key: text for key, text in run.extra_axes.items() if key != "dataset"}
            found.setdefault(run.model_copy(update={"extra_axes": axes}).variant_label, {})[name] = row
    names = list(dict.fromkeys(name for rows in found.values() for name in rows))

    def cells(row: Row | None) -> list[str]:
        if row is None:
            return [MISSING] * 3
        return [mean_cell(row, score(comparison.metric)), with_interval(row.gain), verdict_cell(row)]

    header = ["Variant", *(title for name in names for title in (name, "Δ", "Verdict"))]
    lines = [[label, *(cell for name in names for cell in cells(rows.get(name)))] for label, rows in found.items()]
    caption = f"{METRICS[comparison.metric].title} across the datasets, in points"
    return Table(caption, header, lines, range(0, len(header), 3))

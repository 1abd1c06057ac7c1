"""A paper's main table, and our mAP beside Ultralytics'."""

import statistics
from typing import Any

from sweep.base.phrases import either
from sweep.config.metrics import METRICS, SIZE_METRICS
from sweep.report.collect import REVIEWED, Measure, gflops, params, reviewed, score
from sweep.report.compare import BETTER, Comparison, Row
from sweep.report.document import Table, number, points, with_interval
from sweep.report.frames import difference_cells
from sweep.report.tables import latency, mean_cell, verdict_cell, versus

TITLES = {"precision": "P", "recall": "R", "f1": "F1"}
WHY_TWO = (
    "The two differ mostly because Ultralytics scores boxes that jut out of the image without clipping them. "
    "Verdicts rest on ours, which equals pycocotools'."
)
MOST_DRIFT = 0.05


def _scores(comparison: Comparison) -> dict[str, Measure]:
    metrics = dict.fromkeys(["map50", "map", *SIZE_METRICS, comparison.metric])
    return {name: reviewed(name) for name in TITLES} | {name: score(name) for name in metrics}


def _whole_mean(row: Row, measure: Measure) -> float | None:
    """None unless all of its seeds have the figure, so that a row's cells are of the same runs."""
    return row.mean(measure) if len(row.values(measure)) == len(row.seeds) else None


def main_rows(comparison: Comparison) -> list[dict[str, Any]]:
    rows = []
    for row in comparison.rows:
        milliseconds = latency(row.variant)
        rows.append(
            {"label": row.variant.run.variant_label, "seeds": len(row.seeds)}
            | {name: _whole_mean(row, measure) for name, measure in _scores(comparison).items()}
            | {"params": round(row.mean(params) or 0) or None, "gflops": row.mean(gflops)}
            | {"megabytes": row.mean(reviewed("megabytes")), "fps": 1000 / milliseconds if milliseconds else None}
            | {"metric": comparison.metric, "std": row.std(score(comparison.metric))}
            | difference_cells("delta", row.gain)
            | {"verdict": row.verdict()}
            | {name: _whole_mean(row, reviewed(name)) for name in REVIEWED if name.startswith("ultralytics")}
        )
    return rows


def main_table(comparison: Comparison) -> Table:
    scores, metric = _scores(comparison), comparison.metric
    cells = [
        [
            *(found["label"], str(found["seeds"])),
            *(mean_cell(row, scores[name]) if name == metric else points(found[name], ".1f") for name in scores),
            number(found["params"] and found["params"] / 1e6, ".3f"),
            *(number(found["gflops"], ".2f"), number(found["megabytes"], ".1f"), number(found["fps"], ".1f")),
            *(with_interval(row.gain), verdict_cell(row)),
        ]
        for row, found in zip(comparison.rows, main_rows(comparison), strict=True)
    ]
    titles = [TITLES.get(name) or METRICS[name].title for name in scores]
    header = ["Variant", "Seeds", *titles, "Params (M)", "GFLOPs", "MB", "FPS", versus(comparison), "Verdict"]
    columns = 2 + [*scores].index(metric), len(header) - 2, len(header) - 1
    winners = [index for index, row in enumerate(comparison.rows) if row.verdict() == BETTER and not comparison.against]
    bold = frozenset((index, column) for index in winners for column in columns)
    return Table("Results on validation, in points", header, cells, (0, len(header) - 1), bold, _note(comparison))


def _note(comparison: Comparison) -> str:
    finished = comparison.sweep.finished()
    used = (done.result.environments[-1] for done in finished)
    devices = sorted(
        {
            f"{found.profile.name}{', one thread,' if found.profile.device == 'cpu' else ''} with PyTorch "
            f"{found.versions['torch']}"
            for found in used
        }
    )
    sizes = sorted({done.folder.run.spec.recipe.imgsz for done in finished})
    sentences = [
        f"Means over seeds, ± their standard deviation. Δ is in {METRICS[comparison.metric].title}, with its 95% "
        "interval, and bold marks an established gain. APs follow COCO's protocol. P, R and F1 are Ultralytics', at "
        "IoU 0.5 and the confidence with the best F1. MB is the weights file in fp32; in fp16 it is half that. FPS is "
        f"for the network alone, without NMS, at batch 1, {either(sizes)} px and fp32, on {either(devices)}."
    ]
    if any(row.reference and len(row.seeds) < len(row.reference.done) for row in comparison.rows):
        sentences.append("Δ is over the seeds that both sides have, so it may not be the difference of the means.")
    if len(devices) > 1 or len(sizes) > 1:
        sentences.append("The runs were not all timed under the same conditions, so their FPS cannot be compared.")
    elif (drift := _drift(comparison)) is None:
        sentences.append("The machine's load during timing is not on record, so small differences in FPS mean nothing.")
    elif drift > MOST_DRIFT:
        sentences.append(
            f"The variants were not timed under the same load: the machine's own speed differed by {drift:.0%}."
        )
    if any(done.review is None for done in finished):
        sentences.append("Some runs lack a current record of P, R, F1 and MB. `ca-sweep run` makes it from weights.")
    return " ".join(sentences)


def _drift(comparison: Comparison) -> float | None:
    """How much slower the machine was for one variant than for another."""
    times = [[done.result.yardstick_ms or 0 for done in row.variant.done.values()] for row in comparison.rows]
    medians = [statistics.median(found) for found in times if found]
    return max(medians) / min(medians) - 1 if all(map(all, times)) else None


def stock_table(comparison: Comparison) -> Table:
    measures = score("map50"), reviewed("ultralytics_map50"), score("map"), reviewed("ultralytics_map")
    means = {row: [_whole_mean(row, measure) for measure in measures] for row in comparison.rows}
    cells = [[row.variant.run.variant_label, *map(points, found)] for row, found in means.items() if None not in found]
    header = ["Variant", "mAP50", "mAP50, yolo val", "mAP50-95", "mAP50-95, yolo val"]
    release = next((f" {done.review.ultralytics}" for done in comparison.sweep.finished() if done.review), "")
    title = f"Our mAP beside the one that Ultralytics{release} prints for the same weights"
    return Table(title, header, cells, note=WHY_TWO)

"""The rows of the CSV files and of Python's frames. The files hold no times, so no interruption changes a byte."""

from typing import Any

import pandas as pd

from sweep.config.metrics import METRICS
from sweep.config.spec import AXES
from sweep.report.collect import Sweep, class_score, last_map, read_epochs, score, test_map
from sweep.report.compare import Comparison, Row
from sweep.store.records import EPOCH_COLUMNS, ClassScore

Rows = list[dict[str, Any]]
TEXT_COLUMNS = ("placement", "verdict", "against", "sha256", "gate_init")
WHOLE_COLUMNS = ("ratio", "params", "best_epoch")


def run_rows(sweep: Sweep) -> Rows:
    rows = []
    for run in sweep.manifest.runs:
        result, axes = sweep.results.get(run.run_id), run.axes()
        rows.append(
            {"run_id": run.run_id, **{axis: axes[axis] for axis in AXES}, "state": sweep.states[run.run_id]}
            | _fields(result, "params", "gflops")
            | _fields(result and result.best, *METRICS)
            | _fields(result, "best_epoch", "map_last", "weights_sha256")
            | {f"test_{key}": value for key, value in _fields(result and result.test, *METRICS).items()}
            | {"label": run.label, **axes}
        )
    return rows


def summary_rows(comparison: Comparison) -> Rows:
    rows = []
    for row in comparison.rows:
        cells = _variant_axes(row) | {"seeds": len(row.seeds)}
        for metric in METRICS:
            difference = row.differences.get(metric)
            low, high = (difference and difference.interval()) or (None, None)
            prefix = "" if metric == "map" else f"{metric}_"
            cells |= {
                f"{metric}_mean": row.mean(score(metric)),
                f"{metric}_std": row.std(score(metric)),
                f"{metric}_delta": difference and difference.value,
                f"{metric}_delta_low": low,
                f"{metric}_delta_high": high,
                f"{prefix}p_holm": row.p_holm.get(metric),
                f"{prefix}verdict": row.verdict(metric),
            }
        result = next((done.result for done in row.variant.done.values()), None)
        rows.append(
            cells
            | {"map_last_mean": row.mean(last_map), "test_map_mean": row.mean(test_map)}
            | _fields(result, "params", "gflops")
            | {"label": row.variant.run.variant_label, "against": row.reference and row.reference.run.variant_label}
        )
    return rows


def class_rows(comparison: Comparison) -> Rows:
    data = comparison.sweep.manifest.dataset
    return [
        _variant_axes(row)
        | {"class": name, "objects": data.splits["val"].by_class[index]}
        | {key: row.mean(class_score(index, key)) for key in ClassScore.model_fields}
        for row in comparison.rows
        for index, name in enumerate(data.names)
    ]


def typed(rows: Rows) -> pd.DataFrame:
    """A column without any value yet has the type that it will have."""
    frame = pd.DataFrame(rows)
    empty = frame.columns[frame.isna().all()]
    types = {name: "str" if name.endswith(TEXT_COLUMNS) else "float64" for name in empty}
    return frame.astype(types | {name: "Int64" for name in WHOLE_COLUMNS if name in frame})


def epochs(sweep: Sweep) -> pd.DataFrame:
    runs = typed([{"run_id": run.run_id, "label": run.label, **run.axes()} for run in sweep.manifest.runs])
    begun = [folder for folder in sweep.folders if folder.last_epoch()]
    tables = [read_epochs(folder).assign(run_id=folder.run.run_id) for folder in begun]
    return runs.merge(pd.concat(tables) if tables else pd.DataFrame(columns=[*EPOCH_COLUMNS, "run_id"]), on="run_id")


def _variant_axes(row: Row) -> dict[str, Any]:
    return {axis: value for axis, value in row.variant.run.axes().items() if axis != "seed"}


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name, None) for name in names}

"""The CSV files. They hold no times, so an interrupted sweep and an unbroken one give the same bytes."""

from typing import Any

import pandas as pd

from sweep.records import METRICS, ClassScore
from sweep.report.collect import Sweep, class_score, last_map, score, test_map
from sweep.report.compare import Comparison, Row
from sweep.spec import AXES


def runs_csv(sweep: Sweep) -> str:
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
    return _to_csv(rows)


def summary_csv(comparison: Comparison) -> str:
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
    return _to_csv(rows)


def classes_csv(comparison: Comparison) -> str:
    data = comparison.sweep.manifest.dataset
    return _to_csv(
        [
            _variant_axes(row)
            | {"class": name, "objects": data.splits["val"].by_class[index]}
            | {key: row.mean(class_score(index, key)) for key in ClassScore.model_fields}
            for row in comparison.rows
            for index, name in enumerate(data.names)
        ]
    )


def _variant_axes(row: Row) -> dict[str, Any]:
    return {axis: value for axis, value in row.variant.run.axes().items() if axis != "seed"}


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name, None) for name in names}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.12g}")  # the last digits of a least-squares fit differ between machines
    # A spreadsheet would run text that begins like a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _to_csv(rows: list[dict[str, Any]]) -> str:
    frame = pd.DataFrame([{key: _cell(value) for key, value in row.items()} for row in rows], dtype=object)
    return frame.to_csv(index=False, lineterminator="\n")

"""The rows of the CSV files and of Python's frames. Their only time is `fps`: no interruption changes the rest."""

from typing import Any

import pandas as pd

from sweep.config.metrics import METRICS
from sweep.config.spec import AXES
from sweep.report.collect import REVIEWED, Sweep, class_score, last_score, read_epochs, reviewed, score, score_on_test
from sweep.report.compare import LAST, TEST, Comparison, Row
from sweep.stats.differences import Estimate
from sweep.store.records import EPOCH_COLUMNS, ClassScore

Rows = list[dict[str, Any]]
TEXT_COLUMNS = ("placement", "verdict", "against", "sha256", "gate_init", "cause", "with")
WHOLE_COLUMNS = ("ratio", "params", "best_epoch")


def run_rows(sweep: Sweep) -> Rows:
    rows = []
    every_axis, finished = _every_axis(sweep), {done.folder.run.run_id: done for done in sweep.finished()}
    for folder in sweep.folders:
        run = folder.run
        result, axes = sweep.results.get(run.run_id), every_axis | run.axes()
        rows.append(
            {"run_id": run.run_id, **{axis: axes[axis] for axis in AXES}, "state": sweep.states[run.run_id]}
            | _fields(result, "params", "gflops")
            | _fields(result and result.best, *METRICS)
            | _fields(result, "best_epoch", "map_last", "weights_sha256")
            | {f"test_{key}": value for key, value in _fields(result and result.test, *METRICS).items()}
            | {"label": run.label, **axes, "cause": folder.failure()}
            | {"dataset": run.extra_axes.get("dataset", run.spec.dataset[:12])}
            | {name: reviewed(name)(finished[run.run_id]) if result else None for name in REVIEWED}
            | {"fps": 1000 / result.latency_ms if result and result.latency_ms else None}
        )
    return rows


def summary_rows(comparison: Comparison) -> Rows:
    rows, every_axis = [], _every_axis(comparison.sweep)
    for row in comparison.rows:
        cells = _variant_axes(row, every_axis) | {"seeds": len(row.seeds)}
        for metric in METRICS:
            prefix, judged = ("", None) if metric == "map" else (f"{metric}_", metric)  # `verdict` is the sweep's
            cells |= {
                f"{metric}_mean": row.mean(score(metric)),
                f"{metric}_std": row.std(score(metric)),
                **difference_cells(f"{metric}_delta", row.finding(metric).estimate),
                f"{prefix}p_holm": row.finding(judged).p,
                f"{prefix}verdict": row.verdict(judged),
            }
        result = next((done.result for done in row.variant.done.values()), None)
        rows.append(
            cells
            | {"map_last_mean": row.mean(last_score("map")), "test_map_mean": row.mean(score_on_test("map"))}
            | _fields(result, "params", "gflops")
            | {"label": row.variant.run.variant_label, "against": row.reference and row.reference.run.variant_label}
            | {"metric": comparison.metric, "exploratory": comparison.against is not None}
            | {"map_p_holm": row.finding("map").p, "map_verdict": row.verdict("map")}
            | {name: value for key in (LAST, TEST) for name, value in _exploratory(row, key).items()}
            | {"cause": next(iter(row.variant.failures.values()), None)}
            | (_fields(result, "fresh_share") if "changes" in every_axis else {})
            | {f"{name}_mean": row.mean(reviewed(name)) for name in REVIEWED}
        )
    return rows


def class_rows(comparison: Comparison) -> Rows:
    every_axis = _every_axis(comparison.sweep)
    return [
        _variant_axes(row, every_axis)
        | {"class": name, "objects": comparison.data(group).splits["val"].by_class[index]}
        | {key: row.mean(class_score(index, key)) for key in ClassScore.model_fields}
        for group, rows in comparison.groups.items()
        for row in rows
        for index, name in enumerate(comparison.data(group).names)
    ]


def effect_rows(comparison: Comparison) -> Rows:
    rows = []
    for group, effects in comparison.effects.items():
        for effect in effects:
            gain, finding = effect.gain, effect.finding()
            rows.append(
                {"group": group, "change": effect.names[0], "with": next(iter(effect.names[1:]), None)}
                | {"metric": comparison.metric, "rows": len(effect.weights), "seeds": gain.seeds if gain else 0}
                | difference_cells("effect", gain)
                | {"p_holm": finding.p, "verdict": finding.verdict, "exploratory": len(effect.names) > 1}
            )
    return rows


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


def difference_cells(name: str, difference: Estimate | None) -> dict[str, float | None]:
    low, high = (difference and difference.interval()) or (None, None)
    return {name: difference.value if difference else None, f"{name}_low": low, f"{name}_high": high}


def _exploratory(row: Row, key: str) -> dict[str, Any]:
    finding = row.finding(key)
    return difference_cells(f"{key}_delta", finding.estimate) | {f"{key}_verdict": finding.verdict}


def _every_axis(sweep: Sweep) -> dict[str, Any]:
    """So that the columns stand in the same order, although a baseline lacks its variants' axes."""
    fullest = sorted((run.extra_axes for run in sweep.manifest.runs), key=len, reverse=True)
    ticks = ["changes"] if any(run.ticks for run in sweep.manifest.runs) else []
    return dict.fromkeys([*AXES, *(key for axes in fullest for key in axes), *ticks])


def _variant_axes(row: Row, every_axis: dict[str, Any]) -> dict[str, Any]:
    return {axis: value for axis, value in (every_axis | row.variant.run.axes()).items() if axis != "seed"}


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name, None) for name in names}

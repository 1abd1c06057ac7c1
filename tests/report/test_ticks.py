"""The table with ticks, the effects, and the table across datasets."""

import shutil
import subprocess

import pytest

from sweep.report.write import write_report
from tests.report.made_up import made_up_sweep
from tests.support import cli, rows, write_yolo

CHANGES = {"CA": {"attention": "ca", "ratio": 8}, "v8": {"family": "yolov8"}, "S_IoU": {"train": {"box_iou": "siou"}}}
ROWS = ["CA", "v8", "S_IoU", "CA+v8", "CA+S_IoU", "v8+S_IoU", "CA+v8+S_IoU"]
GAINS = {f"yolo11n-{row}": 0.04 * ("CA" in row) - 0.02 * ("CA+v8" in row) for row in ROWS}


def test_planted_effects_reach_every_file(tmp_path):
    store = made_up_sweep(tmp_path, GAINS, changes=CHANGES, noise=0.002)
    assert write_report(store).correction.count == 7 + 3
    effects = {(row["change"], row["with"]): row for row in rows(store.table_file("effects"))}
    truths = dict.fromkeys(effects, 0) | {("CA", ""): 0.03, ("v8", ""): -0.01, ("CA", "v8"): -0.02}
    assert {key: float(row["effect"]) for key, row in effects.items()} == pytest.approx(truths, abs=0.004)
    assert [row["verdict"] for row in effects.values()] == ["better", "worse", "no detectable difference", "", "", ""]
    report = store.report_file.read_text()
    assert report.startswith("# Ablation\n")
    assert "| CA | v8 | S_IoU | Params (M) |" in report
    assert "\n| ✓ |  | ✓ | 1.010 |" in report
    assert "Rows built on yolov8n compare models" in report
    assert "Over all the rows that bear on it, CA helps." in report
    assert r"$\checkmark$ &  & $\checkmark$ & 1.010" in store.latex_file.read_text()
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", store.latex_file], cwd=tmp_path, check=True, capture_output=True)


def test_effect_that_is_one_rows_difference_is_that_comparison(tmp_path):
    comparison = write_report(store := made_up_sweep(tmp_path, GAINS, changes=CHANGES, rows="single"))
    assert comparison.correction.count == 3
    by_row = [(row["map_delta"], row["p_holm"]) for row in rows(store.table_file("summary"))[1:]]
    assert [(row["effect"], row["p_holm"]) for row in rows(store.table_file("effects"))] == by_row


def test_edited_change_keeps_its_earlier_rows_apart_and_a_renamed_one_is_itself(tmp_path):
    made_up_sweep(tmp_path, {}, changes=CHANGES, rows="CA,v8,CA+v8")
    edited = {"Old": CHANGES["v8"], "CA": {"attention": "ca", "ratio": 16}}
    comparison = write_report(made_up_sweep(tmp_path, {}, changes=edited, rows="single"))
    names = list(comparison.changes("yolo11n").values())
    assert (names[:2], names[2][:4], len(names)) == (["Old", "CA"], "CA (", 3)
    assert len({row.variant.name for row in comparison.rows}) == len(comparison.rows) == 5
    assert [len(effect.weights) for effect in comparison.effects["yolo11n"]] == [4, 2, 4, 4]


def test_datasets_share_one_correction_and_one_table_also_after_one_is_dropped(tmp_path):
    other = write_yolo(tmp_path / "gc", seed=5, train=3, val=3)
    both = {"NEU": str(tmp_path / "data"), "GC": str(other)}
    gains = {"yolo11n-ca-r8-dataset=GC": 0.05}
    store = made_up_sweep(tmp_path, gains, data=both, grid__ratio=8, noise=0.002)
    assert write_report(store).correction.group_sizes == (1, 1)
    (line,) = (line for line in store.report_file.read_text().splitlines() if line.startswith("| yolo11n-ca-r8 |"))
    assert line.split(" | ")[3::3] == ["no detectable difference", "better |"]
    assert "Pass --size with one of: yolo11n-dataset=NEU" in cli("export", store.path, "best", status=2).stderr
    summary = rows(store.table_file("summary"))
    cli("run", store.path, "--data", other)
    assert rows(store.table_file("summary")) == summary

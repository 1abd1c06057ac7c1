"""The records that a run leaves for the paper's table and figures."""

import json
import shutil

import pytest
import ultralytics
from ultralytics import YOLO

from sweep.data import demo
from sweep.training.mirror import Mirror
from tests.support import cli, plan_of, rows, run_folder, steps_in, write

CA = "yolo11n-ca-r8-s0"


def test_figures_equal_those_of_yolo_val_on_a_trained_model_with_gates(trained, tmp_path):
    plan = plan_of(trained)
    data = shutil.copytree(demo.demo_yaml().parent, tmp_path / "data") / "data.yaml"  # the stock scan writes into it
    imgsz = plan.runs[0].spec.recipe.imgsz
    stock = YOLO(run_folder(trained, CA) / "best.pt").val(data=data, imgsz=imgsz, project=tmp_path, plots=False).box
    row = rows(trained / "runs.csv")[1]
    ours = [float(row[name]) for name in ("ultralytics_map", "ultralytics_map50", "precision", "recall")]
    assert stock.map > 0.1
    assert ours == pytest.approx([stock.map, stock.map50, stock.mp, stock.mr], abs=0.003)
    assert float(row["megabytes"]) == round((run_folder(trained, CA) / "best.pt").stat().st_size / 1e6, 2)


def test_heat_lies_on_the_objects(trained):
    views = json.loads((run_folder(trained, CA) / "views.json").read_text())
    samples, on_objects = {str(sample["image"]): sample for sample in views["samples"]}, 0
    for image, heat in views["heat"].items():
        row, column = max(
            ((y, x) for y in range(len(heat)) for x in range(len(heat[0]))), key=lambda p: heat[p[0]][p[1]]
        )
        (width, height), slack = samples[image]["size"], 0.1 * max(samples[image]["size"])
        x, y = (column + 0.5) * width / len(heat[0]), (row + 0.5) * height / len(heat)
        boxes = samples[image]["truth"]
        on_objects += any(a - slack < x < c + slack and b - slack < y < d + slack for a, b, c, d, _ in boxes)
    assert on_objects >= 2


def test_runs_without_the_records_get_them_from_their_weights(trained, tmp_path):
    out = shutil.copytree(trained, tmp_path / "out")
    for file in [*out.glob("runs/*/review.json"), *out.glob("runs/*/views.json"), *out.glob("runs/*/.records.zip")]:
        file.unlink()
    cli("report", out)
    assert {row["precision"] for row in rows(out / "runs.csv")} == {""}
    assert "`ca-sweep run` makes it" in (out / "report.md").read_text().replace("\\", "")
    write(run_folder(out, "yolo11n-baseline-s0") / "best.pt", "damaged")
    assert "yolo11n-baseline-s0: precision and recall stay n/a" in cli("run", out).stderr
    (baseline, found), made = rows(out / "runs.csv"), rows(trained / "runs.csv")[1]
    assert baseline["precision"] == ""
    for name in ("precision", "recall", "ultralytics_map"):
        assert float(found[name]) == pytest.approx(float(made[name]), abs=0.003)


def test_records_of_an_earlier_ultralytics_are_never_mixed_in_and_are_made_again(trained, tmp_path):
    out = shutil.copytree(trained, tmp_path / "out")
    made = rows(out / "runs.csv")[1]["ultralytics_map"]
    file = run_folder(out, CA) / "review.json"
    write(file, json.dumps(json.loads(file.read_text()) | {"map": 0.125, "ultralytics": "8.4.99"}))
    cli("report", out)
    assert [bool(row["ultralytics_map"]) for row in rows(out / "runs.csv")] == [True, False]
    assert "for 1 finished runs" in cli("run", out).stderr
    remade = rows(out / "runs.csv")[1]["ultralytics_map"]
    assert float(remade) == pytest.approx(float(made), abs=0.003)
    file.unlink()  # so that the spare is read
    cli("report", out)
    assert rows(out / "runs.csv")[1]["ultralytics_map"] == remade
    assert f"Ultralytics {ultralytics.__version__} prints" in (out / "report.md").read_text()


def test_tensorboard_has_each_epoch_once_after_a_resume(tmp_path):
    epochs = [{"epoch": number, "map": number / 4, "ap_s": None} for number in (1, 2, 3)]
    Mirror(tmp_path, epochs[:1]).add(epochs[1] | {"map": 0})  # killed before this epoch's checkpoint
    resumed = Mirror(tmp_path, epochs[:1])
    resumed.add(epochs[1])
    resumed.add(epochs[2])
    assert steps_in(tmp_path) == [(1, 0.25), (2, 0.5), (3, 0.75)]

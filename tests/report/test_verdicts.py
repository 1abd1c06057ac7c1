"""The verdict survives the way that people work."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.api.pipeline import begin
from sweep.report.best import choose_best
from sweep.report.collect import collect
from sweep.report.compare import compare
from sweep.store.sweep_folder import SweepStore
from tests.report.made_up import made_up_sweep
from tests.report.test_write import report
from tests.support import cli, outcome, plan_of, rows, write, write_yolo

CA = [f"yolo11n-ca-r{ratio}" for ratio in (4, 8, 16, 32)]


def verdicts(store):
    return {label: row["verdict"] for label, row in report(store)[1].items() if "baseline" not in label}


def test_collapsed_baseline_seed_makes_no_winner_and_is_named(tmp_path):
    store = made_up_sweep(tmp_path, {"yolo11n-baseline-s1": -0.35}, grid__attention="ca,ca-paper,se,cbam,ca+se")
    text, summary = report(store)
    assert list(verdicts(store).values()) == ["no detectable difference"] * 20
    assert re.search(r"These runs collapsed: yolo11n-baseline-s1 \(\d\.\d\d, where its other seeds have 4.*\)\. ", text)
    assert summary["yolo11n-baseline"]["seeds"] == "3"
    assert "helps" not in text


def test_attention_that_helps_alike_at_all_ratios_has_no_best_ratio(tmp_path):
    text = report(made_up_sweep(tmp_path, dict.fromkeys(CA, 0.05)))[0]
    assert re.search(r"^- yolo11n: ca helps\. .* No difference between the ratios is established\.", text, re.MULTILINE)
    assert "collapsed" not in text
    assert "random start" not in text


def test_narrowed_grid_limits_what_trains_and_keeps_the_tables_and_the_correction(tmp_path):
    store = made_up_sweep(tmp_path, {"yolo11n-ca-r16": 0.013}, sizes="n,s", grid__lr0="0.01,0.02")
    report(store)
    before = outcome(store.path)
    for narrowing in (["--ratios", 16], ["--sizes", "n", "--seeds", "0,1"], ["--set", "train.lr0=0.02"]):
        assert "stay in the tables" in cli("run", store.path, *narrowing).stderr
        assert outcome(store.path) == before
    assert not (store.path / "earlier").exists()
    planned = plan_of(store.path, grid__seed=7)
    assert [run.label for run in planned.left()] == ["yolo11n-baseline-lr0=0.02-s7", "yolo11n-ca-r16-lr0=0.02-s7"]


def test_released_folder_that_was_narrowed_is_reported_whole(release, tmp_path):
    out = shutil.copytree(release / "results/bccd", tmp_path / "out")
    manifest = json.loads((out / "sweep.json").read_text())
    manifest["runs"] = [
        run for run in manifest["runs"] if run["spec"]["ratio"] in (None, 16) and run["spec"]["size"] == "n"
    ]
    write(out / "sweep.json", json.dumps(manifest))
    whole, narrowed = (sweep.load(folder).summary.set_index("label") for folder in (release / "results/bccd", out))
    pd.testing.assert_frame_equal(narrowed.loc[whole.index], whole)


def test_interval_that_excludes_zero_is_not_called_noise(release):
    printed = repr(sweep.load(release / "results/bccd"))
    assert "(95% interval -5.76 to -0.53), which is not established once the sweep's 10 comparisons" in printed
    assert "(95% interval -5.49 to +0.37), which is within the noise" in printed


def test_other_start_and_edited_module_are_further_variants_and_are_disclosed(tmp_path):
    source = "class Gate:\n    def __init__(self, channels): ..."
    grid = {"grid__ratio": 8, "grid__attention": ["ca", f"{write(tmp_path / 'my.py', source)}:Gate"]}
    made_up_sweep(tmp_path, {}, **grid, train__gate_init="random")
    made_up_sweep(tmp_path, {}, **grid)
    write(tmp_path / "my.py", source + " # edited")
    text, summary = report(made_up_sweep(tmp_path, {}, **grid))
    labels = sorted(re.sub("module=[0-9a-f]{8}", "module=x", label.removeprefix("yolo11n-")) for label in summary)
    assert labels == ["Gate", "Gate-gate_init=random", "Gate-module=x", "baseline", "ca-r8", "ca-r8-gate_init=random"]
    assert re.search(r"added after results existed: .*yolo11n-ca-r8[,.]", text)
    assert "Gates with a random start" in text


def test_changed_recipe_or_label_moves_the_tables_aside(tmp_path):
    store = made_up_sweep(tmp_path, {})
    first = report(store)[0]
    second = report(made_up_sweep(tmp_path, {}, epochs=6))[0]
    write(tmp_path / "data/labels/train/train0.txt", "0 0.5 0.5 0.2 0.2")
    begin(plan_of(store.path), [])
    assert [(store.path / f"earlier/{number}/report.md").read_text() for number in (1, 2)] == [first, second]
    assert {file.name for file in (store.path / "earlier/1").iterdir()} >= {"summary.csv", "tables.tex", "figures"}
    assert not store.report_file.exists()


@pytest.mark.parametrize("config", [None, "coco"])
def test_each_dataset_gets_a_folder_of_its_own(tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    first, second = (write_yolo(tmp_path / str(seed) / "dataset", seed=seed, train=2, val=1) for seed in (1, 2))

    def folder(data):
        begin(plan := plan_of(config, data=str(data)), [])
        return plan.store.path

    ours, theirs = folder(first), folder(second)
    assert Path("results", config or "dataset") == ours != theirs
    assert [folder(first), folder(second)] == [ours, theirs]
    write(first.parent / "labels/train/train0.txt", "0 0.5 0.5 0.2 0.2")
    assert folder(first) == ours, "a mended label"
    assert folder(second.parent.rename(tmp_path / "2" / "moved").rename(tmp_path / "dataset") / "data.yaml") == theirs


def test_scores_of_about_zero_give_no_verdict(tmp_path):
    gains = {f"{label}-s{seed}": -0.4 - 0.02 * np.sin(seed) for label in ["yolo11n-baseline", *CA] for seed in range(3)}
    store = made_up_sweep(tmp_path, gains | dict.fromkeys(CA, 0.002), noise=1e-5)
    assert set(verdicts(store).values()) == {""}
    assert "nothing was learned" in store.report_file.read_text()


def test_failed_variant_reads_as_failed_also_where_some_seeds_survive(tmp_path):
    missing = ["yolo11n-ca-r8-s2", *(f"yolo11n-ca-r4-s{seed}" for seed in range(3))]
    store = made_up_sweep(tmp_path, dict.fromkeys(CA, 0.1), missing=missing)
    for folder in store.folders(store.manifest().runs):
        if folder.run.label in missing:
            folder.write_failure("the loss became non-finite")
    assert list(verdicts(store).values()) == ["failed", "failed", "better", "better"]
    assert rows(store.table_file("summary"))[1]["cause"] == "the loss became non-finite"
    assert re.search(r"yolo11n-ca-r4 .* failed: the loss became non-finite", cli("report", store.path).stdout)
    cli("report", store.path, "--to", tmp_path / "copy")
    assert verdicts(SweepStore(tmp_path / "copy")) == verdicts(store)


def test_verdicts_and_best_follow_the_metric_and_a_late_choice_is_disclosed(tmp_path):
    store = made_up_sweep(tmp_path, {"map50": 0.1})
    assert set(verdicts(store).values()) == {"no detectable difference"}
    assert not choose_best(compare(collect(store)), None)[0].run.spec.changes
    shown = cli("run", store.path, "--metric", "map50")
    assert "0 to train" in shown.stderr
    assert "ca helps. Over its 4 ratios, its mAP50 differs" in shown.stdout
    assert "mAP50 was chosen as the metric after results existed, in place of mAP50-95" in shown.stdout
    assert set(verdicts(store).values()) == {"better"}
    assert rows(store.table_file("summary"))[1]["map_verdict"] == "no detectable difference"
    folder, why = choose_best(compare(collect(store)), None)
    assert folder.run.spec.changes
    assert "validation mAP50." in why[0]


def test_last_epoch_and_test_split_are_given_and_their_disagreement_is_said(tmp_path):
    text, summary = report(made_up_sweep(tmp_path, {"test": -0.1}, grid__ratio="4,8"))
    row = summary["yolo11n-ca-r8"]
    assert [row[f"{key}verdict"] for key in ("", "last_", "test_")] == ["no detectable difference"] * 2 + ["worse"]
    assert float(row["test_delta"]) == pytest.approx(float(row["map_delta"]) - 0.1)
    assert (
        "On the test split, which is exploratory, the result disagrees with the verdict: yolo11n-ca-r4 is worse" in text
    )
    assert "At the last epoch" not in text

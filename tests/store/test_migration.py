"""Folders of format 1. Commit 66fabc9 wrote `format1`: both starts of the gates, seed 0 done, and seed 1 begun.

Its weights and figures are left out, and its dataset's path is made relative.
"""

import json
import os
import re
import shutil
import signal

import pandas as pd
import pytest

import sweep
from sweep.config.reader import load_config, parse_assignment
from sweep.store.sweep_folder import SweepStore
from tests.support import (
    ONE_CORE,
    ROOT,
    TINY,
    cli,
    plan_of,
    rows,
    run_folder,
    runs_of,
    snapshot,
    started,
    statuses,
    wait_until,
    with_hook,
    write,
    write_config,
)

FIXTURE = ROOT / "tests" / "store" / "format1"


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "released")


def format_of(folder):
    return json.loads((folder / "sweep.json").read_text())["format"]


def test_folder_is_read_whole_without_a_write(released):
    before = snapshot(released)
    runs, stored = sweep.load(released).runs.set_index("run_id"), pd.read_csv(released / "runs.csv", index_col="run_id")
    twin = stored.index[(stored["attention"] == "none") & (stored["gate_init"] == "identity")]
    assert list(runs.index) == list(stored.index.drop(twin))
    assert stored["weights_sha256"][twin[0]] == runs["weights_sha256"].iloc[0], "the baseline is counted once"
    numbers = ["params", "gflops", "map", "map50", "map_last"]
    pd.testing.assert_frame_equal(runs[numbers], stored.drop(twin)[numbers], check_dtype=False)
    assert list(runs["label"][:3]) == [
        "yolo11n-baseline-s0",
        "yolo11n-ca-r8-gate_init=random-s0",
        "yolo11n-ca-r8-gate_init=identity-s0",
    ]
    assert [run["run_id"] for run in statuses(released).values()] == list(runs.index)
    assert "6 runs, 3 to train" in cli("plan", released).stdout
    cli("report", released, "--to", released.parent / "copy")
    assert snapshot(released) == before


def test_stored_baseline_serves_under_the_id_that_it_has(released):
    shutil.rmtree(run_folder(released, "yolo11n-baseline-gate_init=random-s0"))
    kept = run_folder(released, "yolo11n-baseline-gate_init=identity-s0").name[-12:]
    assert statuses(released)["yolo11n-baseline-s0"]["run_id"] == kept
    plan = plan_of(released, grid__seed=0, train__gate_init="random")
    assert (plan.runs[0].run_id, plan.left()) == (kept, [])


@pytest.mark.parametrize("has_manifest", [True, False])
def test_what_is_added_to_a_folder_trains_in_its_edition(released, tmp_path, has_manifest):
    def editions(out, **flags):
        plan = plan_of(None, data=str(released / "data"), grid__ratio=4, grid__seed=5, out=str(out), **flags)
        return {run.spec.train.edition for run in plan.runs}

    if not has_manifest:
        (released / "sweep.json").unlink()
    assert editions(released) == {1}
    assert editions(released, train__edition=2) == editions(tmp_path / "new") == {2}


KILL = """
import os, signal, sys
def audit(event, args):
    if event == "os.rename" and os.path.basename(args[1]) == os.environ["KILL_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(audit)
"""


def test_migration_survives_a_kill_on_either_side_of_its_one_write(released, tmp_path):
    finished, done = sweep.load(released).runs[:3], snapshot(released / "runs")
    for target, format in (("sweep.json", 1), ("runs.csv", 2)):
        with started("run", released, "--seeds", 0, env=with_hook(tmp_path, KILL) | {"KILL_AT": target}) as process:
            assert process.wait() == -signal.SIGKILL
        assert format_of(released) == format
        pd.testing.assert_frame_equal(sweep.load(released).runs[:3], finished)
    assert snapshot(released / "runs").items() >= done.items()
    assert not [*released.glob(".*sweep.json*.tmp")]


def test_half_done_sweep_of_the_released_code_goes_on_from_its_checkpoints(tiny, release, tmp_path):
    out, env = tmp_path / "out", ONE_CORE | {"PYTHONPATH": str(release)}
    # That code cannot choose an optimizer with today's Ultralytics, and knows no editions.
    train = {key: value for key, value in TINY["train"].items() if key != "edition"} | {"optimizer": "AdamW"}
    config = write_config(tmp_path / "c.yaml", **TINY | {"data": str(tiny.parent / "data"), "train": train})
    with started("run", config, "--epochs", 4, "--out", out, env=env, cwd=release) as process:
        wait_until(lambda: len([*out.glob("runs/*/checkpoint.pt")]) == 2)
        os.killpg(process.pid, signal.SIGKILL)
    folders = sorted(out.glob("runs/*"))
    assert format_of(out) == 1
    cli("run", config, "--epochs", 4, "--out", out)
    assert (format_of(out), sorted(out.glob("runs/*"))) == (2, folders)
    assert all("resuming at step" in (folder / "log.txt").read_text() for folder in folders)
    assert [row["run_id"] for row in rows(out / "runs.csv")] == [folder.name[-12:] for folder in folders]


def test_released_folder_keeps_its_start_when_its_first_command_is_typed_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = shutil.copytree(FIXTURE / "data", tmp_path / "squares")
    out = shutil.copytree(FIXTURE, tmp_path / "results/squares")
    for identity in out.glob("runs/*identity*"):
        shutil.rmtree(identity)
    manifest = json.loads((out / "sweep.json").read_text())
    del manifest["config"]["grid"]["gate_init"]
    manifest["runs"] = [run | {"extra_axes": {}} for run in manifest["runs"][:2]]
    write(out / "sweep.json", json.dumps(manifest))
    options = ["--ratios", 8, "--seeds", 0, "--epochs", 3, "--imgsz", 64, "--batch", 2, "--set", "train.conf=0.00001"]
    for _ in range(2):  # before the migration, and after it
        shown = cli("run", "--data", data, *options)
        assert "2 runs, 0 to train, in results/squares\n" in shown.stderr
        assert "Gates with a random start" in shown.stdout
    assert plan_of(None, data=str(data), out="new").runs[1].spec.insert.start == "identity"


@pytest.mark.parametrize("name", ["results/bccd", "results/bccd/identity"])
def test_released_study_opens_whole(release, name):
    stored, results = pd.read_csv(release / name / "runs.csv"), sweep.load(release / name)
    columns = ["run_id", "state", "params", "map", "map50", "ap_s", "test_map", "weights_sha256"]
    pd.testing.assert_frame_equal(results.runs[columns], stored[columns], check_dtype=False)
    assert len(results.epochs) == 30 * len(stored)


def test_upgrade_step_gives_the_released_study(release):
    (step,) = re.findall(r"`--sizes n,s (.*?)`", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))
    flags = dict(map(parse_assignment, step.split()[1::2])) | {"data": "demo", "grid.size": "n,s"}
    config = load_config(ROOT / "configs/bccd.yaml", flags)[0]
    assert config.settle is config.budget is None
    manifest = SweepStore(release / "results/bccd").manifest()
    assert tuple(runs_of(config, manifest.dataset.fingerprint)) == manifest.runs

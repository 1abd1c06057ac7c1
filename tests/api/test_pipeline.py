"""Whole sweeps: what they write, what they reuse, and what they leave alone."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from sweep.config.spec import AXES
from tests.support import (
    ROOT,
    cli,
    hashes,
    outcome,
    plan_of,
    real_data,
    rows,
    run_folder,
    snapshot,
    started,
    statuses,
    with_hook,
    write,
)

ONE_EPOCH = ["--ratios", 8, "--seeds", 0, "--epochs", 1, "--imgsz", 64, "--device", "cpu"]


def test_finished_sweep_holds_the_documented_files(unbroken):
    assert {"sweep.json", "runs.csv", "summary.csv", "report.md", "tables.tex", "figures"} <= set(os.listdir(unbroken))
    files = {name for name in os.listdir(run_folder(unbroken, "yolo11n-baseline-s0")) if name[0] != "."}
    assert files == {
        "spec.json",
        "epochs.csv",
        "result.json",
        "review.json",
        "views.json",
        "log.txt",
        "best.pt",
        "last.pt",
    }
    baseline, variant = rows(unbroken / "runs.csv")
    scores = ["map", "map50", "map75", "ap_s", "ap_m", "ap_l", "best_epoch", "map_last", "weights_sha256"]
    assert list(baseline)[:19] == ["run_id", *AXES, "state", "params", "gflops", *scores]
    assert (baseline["attention"], baseline["ratio"], variant["ratio"]) == ("none", "", "8")
    assert int(variant["params"]) - int(baseline["params"]) == 39_768
    assert {run["epochs_done"] for run in statuses(unbroken).values()} == {3}
    assert not any(content and os.fsencode(unbroken) in content for content in snapshot(unbroken).values())


@pytest.mark.parametrize("loaders", [0, 2])
def test_run_alone_or_in_a_cohort_ends_with_the_same_weights(tiny, unbroken, tmp_path, one_core, loaders):
    """`unbroken` has a worker for each run, on two cores. Here one worker trains them and a third together."""
    cli(
        "run",
        tiny,
        "--out",
        tmp_path,
        "--ratios",
        "4,8",
        "--set",
        f"train.workers={loaders}",
        "--set",
        f"train.cache={not loaders}",
    )
    assert hashes(unbroken).items() < hashes(tmp_path).items()


def test_wider_grid_trains_only_the_new_runs_once_each(unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "moved")
    before = snapshot(out / "runs")
    cli("run", out, "--ratios", "4,8,16,32")
    assert before.items() < snapshot(out / "runs").items()
    assert len(set(hashes(out).values())) == 5
    assert [log.read_text().count("starting") for log in out.glob("runs/*/log.txt")] == [1] * 5


def test_changed_recipe_makes_new_runs_and_keeps_the_old(unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "out")
    said = cli("run", out, "--epochs", 1).stderr
    assert "train.epochs is 1 where it was 3" in said
    assert f"moved to {out / 'earlier' / '1'}" in said
    assert hashes(out / "earlier/1") == hashes(unbroken)
    assert len(list(out.glob("runs/*/result.json"))) == 4
    assert not set(hashes(out).values()) & set(hashes(unbroken).values())
    assert "0 to train" in cli("run", out, "--epochs", 3).stderr
    assert hashes(out) == hashes(unbroken)


def test_moved_dataset_is_the_same_until_a_label_changes(tiny, unbroken, tmp_path):
    data = shutil.copytree(tiny.parent / "data", tmp_path / "elsewhere")
    assert "0 to train" in cli("plan", unbroken, "--data", data).stdout
    write(data / "labels/train/train0.txt", "0 0.5 0.5 0.2 0.2")
    assert "2 runs are new because the dataset's images, labels" in cli("plan", unbroken, "--data", data).stdout


@pytest.mark.parametrize("command", ["run", "plan", "status", "report", "cancel"])
def test_folder_of_a_newer_format_is_refused_by_name(command, tmp_path):
    write(tmp_path / "sweep.json", '{"format": 99, "unheard_of": 1}')
    assert "format 99" in cli(command, tmp_path, status=2).stderr


@pytest.mark.figures
def test_sweep_is_offline_and_leaves_the_users_files_alone(tiny, unbroken, tmp_path):
    data = shutil.copytree(tiny.parent / "data", tmp_path / "home" / "data")
    write(data / "data.yaml", (data / "data.yaml").read_text() + f"download: touch {tmp_path}/home/executed\n")
    write(tmp_path / "home/.config/Ultralytics/settings.json", '{"settings_version": "0.0.1", "sync": true}')
    write(tmp_path / "home/yolo11.yaml", "a model file that must not be picked up")
    subprocess.run(["chmod", "-R", "a-w", data], check=True)
    before = snapshot(tmp_path / "home")
    hook = f"""
import sys
def audit(event, args):
    reaches_out = event == "socket.getaddrinfo" or event == "socket.connect" and not isinstance(args[1], (str, bytes))
    if reaches_out or event == "subprocess.Popen" and "install" in str(args[1]):
        open({str(tmp_path / "seen")!r}, "a").write(f"{{event}} {{args}}")
sys.addaudithook(audit)
"""
    env = with_hook(tmp_path, hook) | {"HOME": str(tmp_path / "home"), "MPLCONFIGDIR": str(tmp_path / "mpl")}
    env |= {"XDG_CONFIG_HOME": str(tmp_path / "home/.config"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    env |= {"YOLO_CONFIG_DIR": "", "YOLO_OFFLINE": "", "YOLO_AUTOINSTALL": "true"}
    with started("run", tiny, "--data", data, "--out", tmp_path / "out", env=env, cwd=tmp_path / "home") as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert "yolo11n-ca-r8-s0: done, epoch 3/3" in errors
    assert not (tmp_path / "seen").exists(), (tmp_path / "seen").read_text()
    assert snapshot(tmp_path / "home") == before
    assert outcome(tmp_path / "out") == outcome(unbroken)


def test_terminal_gets_a_live_table(tiny, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "sweep", "run", tiny, "--out", tmp_path, "--set", "grid.attention=none"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=env, cwd=ROOT) as process:
        os.close(theirs)
        screen = b""
        while b"1 done" not in screen:
            screen += os.read(ours, 65536)
    assert process.returncode == 0
    assert all(word in screen for word in (b"Images/s", b"Time left", b"running", b"\x1b[2K"))


@pytest.mark.parametrize(
    "name", ["bccd", "bccd-voc", "tiny-coco", "roboflow-coco", "roboflow-yolo", "roboflow-troubled"]
)
def test_real_dataset_trains_and_reports(name, tmp_path):
    options = ["--skip-bad"] * (name == "roboflow-troubled")
    cli("run", "--data", real_data(name), "--out", tmp_path, *ONE_EPOCH, "--set", "grid.attention=none", *options)
    (row,) = rows(tmp_path / "runs.csv")
    assert row["state"] == "done"
    assert (row["test_map"] != "") == (name in ("bccd", "bccd-voc", "roboflow-yolo"))
    report = (tmp_path / "report.md").read_text()
    if name == "roboflow-yolo":
        assert row["ap_s"] == ""
        assert "AP_S (n = 0)" in report
        assert "| baseline | n/a | n/a |" in report
    if name == "roboflow-troubled":
        assert "--skip-bad: 2" in report
        assert "also in val or test, left out: 2" in report


def test_loaders_share_the_cores_that_the_job_is_allowed(tiny, monkeypatch):
    from sweep.backends.supervisor import loader_count

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(
        "sweep.base.machine._cgroup_limits", lambda _, name, *more: [[3200000, 100000]] if name == "cpu.max" else []
    )
    job, gpus = plan_of(tiny).job, [f"cuda:{index}" for index in range(4)]
    assert [loader_count(job, devices) for devices in (gpus, gpus[:1], ["cpu"])] == [7, 16, 0]
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "12")
    assert loader_count(job, gpus) == 2


def test_estimate_grows_with_the_work(tiny, tmp_path):
    def estimate(epochs):
        options = ["--estimate", "--json", "--epochs", epochs]
        return json.loads(cli("plan", tiny, "--out", tmp_path / "out", *options).stdout)

    short, long = estimate(3), estimate(3000)
    assert 0 < 20 * short["estimate"]["hours"] < long["estimate"]["hours"]
    assert long["estimate"]["memory_bytes"] > 2**28
    assert long["disk_bytes"] > 4 * 4 * 2_590_000
    assert not (tmp_path / "out").exists()

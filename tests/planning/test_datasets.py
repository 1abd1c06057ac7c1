"""A sweep of release 0.2 on data that is now read otherwise."""

import json

import pytest

from tests.data.test_copies import plant
from tests.report.made_up import made_up_sweep
from tests.support import cli, write, write_yolo


@pytest.mark.parametrize("is_refused_now", [False, True])
def test_it_can_be_finished_as_it_began_and_plan_says_why_else_runs_are_new(tmp_path, is_refused_now):
    root = write_yolo(tmp_path / "set").parent
    plant(root, sorted(root.glob("images/val/*")))
    if is_refused_now:
        (root / "labels/train/train0.txt").rename(root / "labels/train/renamed.txt")
    out = made_up_sweep(tmp_path, {}, data=str(root), reading=1, missing=["yolo11n-ca-r4-s0"]).path
    manifest = json.loads((out / "sweep.json").read_text())
    del manifest["dataset"]["reading"], manifest["dataset"]["cautions"]
    write(out / "sweep.json", json.dumps(manifest))
    shown = cli("plan", out).stdout
    assert "15 runs, 1 to train" in shown
    assert "as release 0.2 did, which was faulty here" in shown
    again = ["plan", "--data", root, "--out", out, "--epochs", 5]
    shown = cli(*again, status=2 * is_refused_now).output
    assert f"as they began: ca-sweep run {out} --set reading=1" in shown
    assert ("renamed.txt" if is_refused_now else "train has 10 images with") in shown
    assert "15 runs, 1 to train" in cli(*again, "--set", "reading=1").stdout

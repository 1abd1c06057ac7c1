"""`sweep.run`, `plan` and `load`, from scripts, threads and a notebook."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

import sweep
from tests.report.made_up import made_up_sweep
from tests.support import ONE_CORE, ROOT, cli, hashes, misbehaving_gate, outcome, run_folder, snapshot, statuses, write

SCRIPT = """
import multiprocessing, os, random, signal, sys, threading
import numpy as np

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, dict(os.environ), random.getstate(), np.random.get_state()[1].tolist(), os.getcwd()

print("the script begins")
before = state()
import sweep
found = []
thread = threading.Thread(target=lambda: found.append(sweep.run(sys.argv[1], out="out", grid={"attention": "none"})))
thread.start()
thread.join()
results = sweep.run(sys.argv[1], out="out")
assert (len(found[0].runs), len(results.runs), len(results.epochs)) == (1, 2, 6)
assert state() == before
assert not {"torch", "cv2"} & sys.modules.keys()
assert multiprocessing.get_start_method(allow_none=True) is None
"""


def test_script_without_a_guard_runs_twice_and_in_a_thread_and_stays_as_it_was(tiny, unbroken, tmp_path):
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "CA_SWEEP_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, write(tmp_path / "script.py", SCRIPT), tiny]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "the script begins\n"
    assert "yolo11n-ca-r8-s0: done" in done.stderr
    assert outcome(tmp_path / "out") == outcome(unbroken)


@pytest.mark.figures
def test_frames_hold_what_the_csv_files_do_and_loading_writes_nothing(tmp_path):
    store = made_up_sweep(tmp_path, {"yolo11n-ca-r8": 0.05}, names=["=a", "b", "c"], missing=["yolo11n-ca-r4-s2"])
    before = snapshot(store.path)
    results = sweep.load(store.path)
    assert results._repr_markdown_().count("](data:image/png;base64,iVBOR") == 9
    assert "yolo11n-ca-r8" in repr(results)
    assert snapshot(store.path) == before
    cli("report", store.path)
    for name in ("runs", "summary"):
        frame = getattr(results, name)
        pd.testing.assert_frame_equal(frame, pd.read_csv(store.table_file(name), dtype=dict(frame.dtypes)))
    assert results.classes["class"][0] == "=a"
    last = results.epochs.groupby("run_id")["map"].last()
    assert dict(last) == pytest.approx(dict(results.runs.dropna(subset="map").set_index("run_id")["map"]))
    assert sweep.load(store.path, against="ca-r8").summary["against"][0] == "yolo11n-ca-r8"


def test_plan_takes_a_mapping_and_pythons_own_types(tiny, tmp_path):
    config = {"data": tiny.parent / "data", "grid": {"ratio": np.array([4, 8])}, "train": {"lr0": np.float64(0.002)}}
    frame = sweep.plan(config, seeds=range(2), sizes=("n", "s"), out=tmp_path / "out", pretrained=False)
    options = ["--ratios", "4,8", "--seeds", "0,1", "--sizes", "n,s", "--set", "train.lr0=0.002", "--json"]
    expected = json.loads(cli("plan", "--data", tiny.parent / "data", "--out", tmp_path / "out", *options).stdout)
    assert list(frame["run_id"]) == [run["run_id"] for run in expected["runs"]]
    assert set(frame["state"]) == {"pending"}
    assert frame.attrs["disk_bytes"] == expected["disk_bytes"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratios": 0}, "arguments: grid.ratio: must be greater"),
        ({"ratio": 8}, "unknown key ratio. Did you mean"),
        ({"data": "nowhere"}, "nowhere: no such dataset"),
        ({"device": 63}, "GPU 63 is not there"),
        ({"train": {"patience": 5}}, "train.patience is refused"),
    ],
)
def test_bad_input_raises_our_error(tiny, tmp_path, options, message):
    with pytest.raises(sweep.InputError, match=message):
        sweep.run(tiny, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_failed_run_raises_and_the_rest_can_be_loaded(tiny, tmp_path):
    (_, attention), _ = misbehaving_gate(tmp_path, "raise ValueError('no')")
    with pytest.raises(sweep.SweepError, match="1 of 2 runs did not finish"):
        sweep.run(tiny, out=tmp_path / "out", epochs=1, grid={"attention": attention.split(",")[1]})
    assert list(sweep.load(tmp_path / "out").runs["state"]) == ["done", "failed"]


@contextmanager
def notebook(folder):
    manager, client = start_new_kernel(cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)} | ONE_CORE)
    try:
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def outputs(client, cell, interrupt=None):
    """The contents of a cell's messages, by type. `interrupt` is called at each, until it returns true."""
    request, found = client.execute(cell), {}
    while True:
        message = client.get_iopub_msg(timeout=120)
        if message["parent_header"].get("msg_id") == request:
            found.setdefault(message["msg_type"], []).append(message["content"])
            if message["content"].get("execution_state") == "idle":
                return found
            if interrupt and interrupt():
                interrupt = None


@pytest.mark.long
def test_notebook_shows_progress_saves_at_an_interrupt_and_shows_the_report(tiny, unbroken, tmp_path):
    (_, attention), flag = misbehaving_gate(tmp_path, "time.sleep(0.75)", after=2)
    cell = f"import sweep; sweep.run({str(tiny)!r}, out='out', grid={{'attention': {attention.partition('=')[2]!r}}})"
    with notebook(tmp_path) as (manager, client):

        def interrupt():
            return len([*tmp_path.glob("out/runs/*/checkpoint.pt")]) == 3 and not manager.interrupt_kernel()

        first = outputs(client, cell, interrupt)
        assert [error["ename"] for error in first["error"]] == ["KeyboardInterrupt"]
        assert "Saving and stopping" in "".join(part["text"] for part in first["stream"])
        assert any("3 running" in update["data"]["text/plain"] for update in first["update_display_data"])
        assert {run["state"] for run in statuses(tmp_path / "out").values()} == {"interrupted"}
        flag.unlink()
        (result,) = outputs(client, cell)["execute_result"]
    assert all(part in result["data"]["text/markdown"] for part in ("| ca-r8 |", "](data:image/png;base64,"))
    assert "resuming" in (run_folder(tmp_path / "out", "*ca-r8*") / "log.txt").read_text()
    assert hashes(unbroken).items() < hashes(tmp_path / "out").items()

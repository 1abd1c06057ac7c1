"""Datasets, configs and commands for the tests."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from typer.testing import CliRunner

from sweep.api.pipeline import prepare, survey
from sweep.cli.main import app
from sweep.data import demo
from sweep.data.pixels import encode
from sweep.planning.grid import expand_grid
from sweep.planning.variants import Variants

ROOT = Path(__file__).parent.parent
FAMILIES = ("yolo11", "yolov8", "yolo26")
TINY = {
    "device": "cpu",
    "grid": {"ratio": 8, "seed": 0},
    # Only the first edition accumulates in so short a run.
    "train": {"edition": 1, "epochs": 3, "imgsz": 64, "batch": 4, "nbs": 8, "warmup_epochs": 1.5, "close_mosaic": 1},
}


def real_data(name):
    folder = Path(os.environ.get("CA_SWEEP_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.exists():
        pytest.skip(f"needs the {name} set in $CA_SWEEP_TEST_DATA")
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_config(path, **config):
    return write(path, yaml.safe_dump(config, allow_unicode=True))


def write_yolo(root, names=demo.NAMES, seed=1, **counts):
    random = np.random.default_rng(seed)
    counts = counts or {"train": 10, "val": 4}
    for split, count in counts.items():
        for index in range(count):
            pixels, lines = demo.draw_plate(random)
            write(root / "images" / split / f"{split}{index}.png", encode(pixels, ".png"))
            write(root / "labels" / split / f"{split}{index}.txt", "".join(lines))
    return write_config(root / "data.yaml", names=list(names), **{split: f"images/{split}" for split in counts})


def plan_of(config, **flags):
    """`train__epochs=1` stands for `--set train.epochs=1`."""
    flags = {key.replace("__", "."): value for key, value in flags.items()}
    return prepare(config and Path(config), flags)


def runs_of(config, fingerprint="fingerprint"):
    return expand_grid(config, {"": fingerprint}, Variants(survey))


def dataset_of(plan):
    return plan.job.dataset_of(plan.runs[0].spec)


def cli(*arguments, status=0):
    """The command in this process. Its workers are real processes, forked from a host that tests share."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


BLANK = """
import runpy, sys, types
sys.modules["sweep.report.figures.drawing"] = types.SimpleNamespace(draw=lambda _, __, kinds: [b"blank"] * len(kinds))
runpy.run_module("sweep", run_name="__main__", alter_sys=True)
"""


@contextmanager
def started(*arguments, env=None, **options):
    """The command as a process group of its own."""
    process = subprocess.Popen(
        [sys.executable, *(["-c", BLANK] if "BLANK_FIGURES" in os.environ else ["-m", "sweep"]), *map(str, arguments)],
        env=os.environ | (env or {}) | {"PYTHONPATH": os.pathsep.join(_python_path(env))},
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        wait_until(lambda: not alive_in_group(process.pid))


def _python_path(env):
    return filter(None, [(env or {}).get("PYTHONPATH"), str(ROOT), os.environ.get("PYTHONPATH")])


def with_hook(folder, source):
    """An environment in which every Python process first runs `source`."""
    return {"PYTHONPATH": str(write(folder / "hook" / "sitecustomize.py", source).parent)}


# As a hook, it gives each worker an emulated GPU.
EMULATED_GPU = """
import os, sys
def enter():
    if "torch" in sys.modules:
        from tests.fake_cuda import enter_for_good
        enter_for_good()
os.register_at_fork(after_in_child=enter)
"""


ONE_CORE = {"SLURM_CPUS_PER_TASK": "1"}  # so that all runs of a cohort are in one worker


def alive_in_group(group):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def wait_until(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def statuses(out):
    return {run["label"]: run for run in json.loads(cli("status", out, "--json").stdout)["runs"]}


def run_folder(out, label):
    (folder,) = out.glob(f"runs/{label}-????????????")
    return folder


def hashes(out):
    return {row["label"]: row["weights_sha256"] for row in rows(out / "runs.csv")}


def outcome(out):
    """Everything that an interruption must not change."""
    assert all(hashes(out).values())
    epochs = {file.parent.name: [row | {"seconds": ""} for row in rows(file)] for file in out.glob("runs/*/epochs.csv")}
    return epochs, decided(out)


def steps_in(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # gpu-check goes without it

    return [(event.step, event.value) for event in EventAccumulator(str(folder)).Reload().Scalars("metrics/map")]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


GATE = """
import os, signal, time, torch

class Gate(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1, channels, 1, 1))
        self.steps = 0

    def forward(self, x):
        if self.training and isinstance(x, torch.Tensor) and len(x) == 4 and os.path.exists({flag!r}):
            self.steps += 1
            if self.steps > {after}:
                {action}
        return x * self.weight
"""


def misbehaving_gate(folder, action, after=0):
    """A user's module that does `action` in each full training batch after the first `after`, while a file exists.

    Returns the options that add it to the `tiny` grid, and that file.
    """
    flag = write(folder / "misbehave", "")
    source = write(folder / "gate.py", GATE.format(flag=str(flag), action=action, after=after))
    return ["--set", f"grid.attention=ca,{source}:Gate"], flag


# As a hook. Runs of `tiny` learn nothing, so each gets a score that follows from its real weights. ca-r8 gains.
SCORES_FROM_WEIGHTS = """
from sweep.store.run_folder import RunFolder
write = RunFolder.write_result
def rescored(self, result):
    score = 0.4 + {8: 0.03, 4: -0.2}.get(self.run.spec.ratio, 0) + int(result.weights_sha256[:4], 16) / 2**16 / 50
    write(self, result.model_copy(update={"best": result.best.model_copy(update={"map": score})}))
RunFolder.write_result = rescored
"""
SETTLING = ["--ratios", "4,8", "--seeds", "0,1", "--epochs", 1, "--set", "train.close_mosaic=0", "--settle", 2]


def decided(out):
    """The tables, but for their one measured time."""
    runs = [row | {"fps": ""} for row in rows(out / "runs.csv")]
    return [runs, *((out / f"{name}.csv").read_bytes() for name in ("summary", "classes"))]

"""Whole commands with `--device 0`, on the emulated GPU."""

import json
import os
import signal

import pytest
import torch

from tests.support import EMULATED_GPU, outcome, run_folder, started, wait_until, with_hook

pytestmark = pytest.mark.skipif(
    torch.version.cuda is None or torch.cuda.is_available(), reason="needs a CUDA build of torch, and no GPU"
)
SHORT = ["--device", 0, "--epochs", 2, "--set", "grid.attention=none", "--set", "grid.family=yolov8"]
NO_CAPTURE = """
def refuse():
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.graph = lambda *_, **__: 1 / 0
os.register_at_fork(after_in_child=refuse)
"""


def finished(*arguments, env):
    with started("run", *arguments, env=env) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output + errors


@pytest.fixture(scope="module")
def graphed(once, tiny):
    def fill(folder):
        finished(tiny, *SHORT, "--out", folder / "out", env=with_hook(folder, EMULATED_GPU))

    return once("graphed", fill) / "out"


def test_stopped_sweep_ends_with_the_weights_of_an_unbroken_one(tiny, graphed, tmp_path):
    env, out = with_hook(tmp_path, EMULATED_GPU), tmp_path / "out"
    with started("run", tiny, *SHORT, "--out", out, env=env) as process:
        wait_until(lambda: [*out.glob("runs/*/progress.json")])
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    finished(out, env=env)
    assert "resuming" in (run_folder(out, "*") / "log.txt").read_text()
    assert outcome(out) == outcome(graphed)
    (environment,) = json.loads((run_folder(out, "*") / "result.json").read_text())["environments"]
    assert (environment["step"], environment["profile"]["mixed_precision"]) == ("graphed", "fp16")
    assert {"numpy", "opencv", "torch"} <= environment["versions"].keys()


def test_failed_capture_starts_again_eagerly_and_says_why(tiny, graphed, tmp_path):
    out = tmp_path / "out"
    shown = finished(tiny, *SHORT, "--out", out, env=with_hook(tmp_path, EMULATED_GPU + NO_CAPTURE))
    for text in (shown, (out / "report.md").read_text()):
        assert "recording the step failed (ZeroDivisionError" in text
    assert outcome(out) == outcome(graphed)

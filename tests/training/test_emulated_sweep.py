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


@pytest.mark.long
def test_stopped_and_graphed_ends_as_unbroken_and_eager_after_a_failed_capture(tiny, tmp_path):
    eager = tmp_path / "eager"
    shown = finished(tiny, *SHORT, "--out", eager, env=with_hook(tmp_path / "refusing", EMULATED_GPU + NO_CAPTURE))
    for text in (shown, (eager / "report.md").read_text()):
        assert "recording the step failed (ZeroDivisionError" in text

    env, out = with_hook(tmp_path, EMULATED_GPU), tmp_path / "out"
    with started("run", tiny, *SHORT, "--out", out, env=env) as process:
        wait_until(lambda: [*out.glob("runs/*/progress.json")])
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    finished(out, env=env)
    assert "resuming" in (run_folder(out, "*") / "log.txt").read_text()
    assert outcome(out) == outcome(eager)
    (environment,) = json.loads((run_folder(out, "*") / "result.json").read_text())["environments"]
    assert (environment["step"], environment["profile"]["mixed_precision"]) == ("graphed", "fp16")
    assert {"numpy", "opencv", "torch"} <= environment["versions"].keys()

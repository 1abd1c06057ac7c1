import io
import subprocess
import sys

import pytest
import torch

from sweep.base.errors import InputError
from sweep.training import preflight
from tests.support import ROOT, cli, hashes, plan_of, rows, write
from tests.training.parts import assert_same_state, learner_of, stream_of


@pytest.mark.parametrize(
    "settings",
    [
        {"grid__family": "yolo26", "train__optimizer": "SGD"},
        {"train__optimizer": "RAdam"},
        {"train__amp": "fp16", "train__batch": 2, "train__nbs": 4},
        {"train__amp": "bf16", "train__batch": 2, "train__nbs": 4},
    ],
    ids=["yolo26", "RAdam", "fp16", "bf16"],
)
def test_state_holds_all_that_the_next_step_depends_on(tiny, settings):
    plan = plan_of(tiny, train__warmup_epochs=0, **settings)
    stream, first, second = stream_of(plan), learner_of(plan), learner_of(plan)
    for step in range(3):
        first.train_step(stream.batch(step))
    assert first.state()["gradients"]
    torch.save(first.state(), content := io.BytesIO())
    second.restore(torch.load(io.BytesIO(content.getvalue()), weights_only=True))
    batch = stream.batch(3)
    first.train_step(batch)
    second.train_step(batch)
    assert_same_state(first, second)
    assert bool(first.state()["scaler"]) == (settings.get("train__amp") == "fp16")


def test_grid_that_does_not_fit_names_a_batch_that_does(tiny, tmp_path):
    source = """
import torch
class Hungry(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
    def forward(self, x):
        torch.empty(2**50 if len(x) > 3 else 1)
        return x
"""
    attention = f"ca,{write(tmp_path / 'my.py', source)}:Hungry"
    plan = plan_of(tiny, grid__attention=attention, train__batch=8)
    with pytest.raises(InputError, match=r"yolo11n-Hungry does not fit .* at batch 8. Batch 1 fits: pass --batch 1"):
        preflight.check_memory(plan.job, [run.spec for run in plan.runs], "cpu")
    plan = plan_of(tiny, grid__attention=attention, train__batch=1)
    preflight.check_memory(plan.job, [run.spec for run in plan.runs], "cpu")


def test_cpu_gets_no_more_workers_than_its_memory_holds(tiny, monkeypatch):
    monkeypatch.setattr("sweep.base.machine.cores", lambda: 16)
    monkeypatch.setattr("sweep.base.machine.free_memory", lambda: 16 * 10**9)
    small, large = plan_of(tiny), plan_of(tiny, train__imgsz=640, train__batch=16)
    counts = [len(preflight.check(plan.job, [run.spec for run in plan.runs], "cpu").devices) for plan in (small, large)]
    assert counts == [16, 3]


def test_host_loads_without_touching_cuda():
    """A process that has started CUDA cannot fork workers that use it."""
    script = """
import sweep.models, torch
calls = []
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: calls.append(1) or 0
torch.cuda._device_count_nvml = lambda: 1
import sweep.backends.preload
assert not calls and not torch.cuda.is_initialized()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.gpu
def test_grid_too_large_for_the_gpu_is_refused_at_once(tiny, tmp_path):
    options = ["--device", 0, "--sizes", "n,x", "--imgsz", 1280, "--batch", 256, "--out", tmp_path / "out"]
    assert "fits: pass --batch" in cli("run", tiny, *options, status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.gpu
def test_gpu_learns_and_gives_the_same_weights_alone_and_in_a_cohort(tmp_path):
    cli("run", "smoke", "--device", 0, "--out", tmp_path / "cohort")
    cli("run", "smoke", "--device", 0, "--ratios", 8, "--set", "train.workers=1", "--out", tmp_path / "pair")
    assert all(float(row["map50"]) > 0.5 for row in rows(tmp_path / "cohort/runs.csv"))
    assert hashes(tmp_path / "pair").items() < hashes(tmp_path / "cohort").items()
    assert "graphed step" in (tmp_path / "cohort/report.md").read_text()

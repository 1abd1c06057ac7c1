"""The fused kernels against torch's own layers: on a GPU, or else in Triton's interpreter."""

import os
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch import nn
from ultralytics.nn.modules import Conv

from sweep.models.attention import CoordinateAttention, PaperCoordinateAttention
from sweep.training.device import Compute, offer_profile
from sweep.training.fusing import fuse
from tests.support import plan_of
from tests.training.parts import learner_of, stream_of

LAYERS = {
    "silu": lambda channels: Conv(channels, channels),
    "linear": lambda channels: Conv(channels, channels, act=False),
    "relu": lambda channels: Conv(channels, channels, act=nn.ReLU()),
    "ca": lambda channels: CoordinateAttention(channels, 2, identity=False),
    "paper's ca": lambda channels: PaperCoordinateAttention(channels, 2, identity=False),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    pytest.importorskip("triton")
    if request.param == "cpu" and "TRITON_INTERPRET" not in os.environ:
        pytest.skip("the interpreter is for machines without a GPU")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


def effects(layer, x, gradient):
    y = layer(x.requires_grad_())
    learned = torch.autograd.grad(y, [x, *layer.parameters()], gradient)
    return [y.detach(), learned[0], torch.cat([part.flatten() for part in learned[1:]]), *layer.buffers()]


def distance(tensor, exact):
    return ((tensor - exact).double().norm() / exact.double().norm()).item()


@pytest.mark.parametrize("shape", [(3, 8, 9, 7), (1, 5, 2, 3), (2, 136, 3, 19)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_fused_layer_gives_torchs_outputs_gradients_and_statistics(device, name, shape):
    torch.manual_seed(0)
    images, channels, *sides = shape
    layer = LAYERS[name](channels).to(device, memory_format=torch.channels_last)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)
    exact = deepcopy(layer).double()
    fuse(layer)
    x = torch.randn(shape, device=device).to(memory_format=torch.channels_last)
    wide = torch.randn(images, 2 * channels, *sides, device=device)
    # As a concatenation hands it back, and as the head does.
    for gradient in (wide.to(memory_format=torch.channels_last)[:, channels:], wide[:, :channels]):
        pairs = zip(effects(layer, x, gradient), effects(exact, x.double(), gradient.double()), strict=True)
        assert max(distance(*pair) for pair in pairs) < 1e-4


def test_large_mean_does_not_cost_the_variance(device):
    from sweep.training.kernels.norm import normalise

    x = torch.randn(4, 8, 16, 16, device=device) + 1000
    assert normalise(x, nn.BatchNorm2d(8, device=device), silu=False).std().item() == pytest.approx(1, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["yolo11", "yolov8", "yolo26"])
def test_fused_model_has_the_gradients_of_the_plain_one(tiny, family):
    gpu = Compute.start("cuda:0", offer_profile("cuda:0"), deterministic=True)
    assert gpu.profile.fused
    plain = replace(gpu, profile=gpu.profile.model_copy(update={"fused": False}))
    plan = plan_of(tiny, grid__family=family, train__amp="fp32", train__imgsz=320, train__gate_init="random")
    learners, batch = [learner_of(plan, 1, compute) for compute in (gpu, plain)], stream_of(plan, gpu).batch(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for learner in learners:
            learner._accumulate(batch)
    assert distance(*(learner.updater.gradient for learner in learners)) < 0.01

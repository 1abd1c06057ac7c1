"""Facts about a finished model: its size, cost and speed, and what its gates do."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, conv2d
from torch.utils.flop_counter import FlopCounterMode
from ultralytics.nn.tasks import DetectionModel

from sweep.config.recipe import STRIDE, round_up_to_stride
from sweep.data.image_cache import SplitImages
from sweep.data.pixels import resize
from sweep.models.gates import FadeIn, gates_of
from sweep.store.records import GATE_IMAGES, LATENCY_PASSES, GateMaps, GateStats
from sweep.training.device import Compute

SAMPLE_IMAGES = 3
MAP_SIDE = 20
LATENCY_SECONDS = 0.5


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def weights_sha256(weights: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name, tensor in weights.items():
        content.update(name.encode() + tensor.cpu().contiguous().numpy().tobytes())
    return content.hexdigest()


def for_inference(model: DetectionModel) -> DetectionModel:
    """BatchNorm folded in, and without the head that is not used."""
    return deepcopy(model).eval().fuse(verbose=False)


@torch.no_grad()
def gflops(model: DetectionModel, imgsz: int) -> float:
    """Convolutions and matrix products at the full size: CA's cost grows with H + W, so scaling up is wrong."""
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, imgsz, imgsz, device=next(model.parameters()).device))
    return counter.get_total_flops() / 1e9


@torch.no_grad()
def latencies_ms(model: DetectionModel, imgsz: int, compute: Compute) -> tuple[float, float]:
    """The fastest forward pass of one image in fp32, since other work on the machine only ever adds time. And that of
    a yardstick, timed in between, which is the same for every model and so shows the state of the machine."""
    # On a CPU, the thread's own time: other workers are training meanwhile. Windows counts that in steps of 16 ms.
    clock = time.perf_counter if compute.is_cuda or os.name == "nt" else time.thread_time
    image = compute.as_input(torch.full((1, 3, imgsz, imgsz), 114, dtype=torch.uint8))
    features, kernel = (torch.ones(shape, device=image.device) for shape in ((1, 32, 40, 40), (32, 32, 3, 3)))

    def timed(work: Callable[[], object]) -> float:
        compute.synchronize()
        start = clock()
        work()
        compute.synchronize()
        return clock() - start

    times: list[float] = []
    yardstick: list[float] = []
    while len(times) < 5 or (len(times) < LATENCY_PASSES and sum(times[1:]) < LATENCY_SECONDS):
        times.append(timed(lambda: model(image)))
        yardstick.append(timed(lambda: [conv2d(features, kernel) for _ in range(8)]))
    return round(1000 * min(times), 3), round(1000 * min(yardstick), 3)


def stretched(model: DetectionModel, images: SplitImages, index: int, compute: Compute) -> Tensor:
    """An image as the model's input, stretched to whole strides. Padding would show in the maps of what it does."""
    stride = max(int(model.stride.max()), STRIDE)
    width, height = (round_up_to_stride(side, stride) for side in images.sizes[index].tolist())
    rgb = resize(images[index], width, height)[..., ::-1].copy()
    return compute.as_input(torch.from_numpy(rgb).permute(2, 0, 1)[None])


@torch.no_grad()
def observe_gates(model: DetectionModel, images: SplitImages, compute: Compute) -> tuple[list[GateStats], GateMaps]:
    """A gate's value is its output over its input. Its spread is the standard deviation over positions, in each
    channel, averaged over channels and images."""
    gates = gates_of(model)
    stats: dict[int, list[tuple[float, float, float]]] = {layer: [] for layer in gates}
    maps: dict[int, list[list[list[float]]]] = {layer: [] for layer in gates}

    def observer(layer: int) -> Any:
        def observe(_gate: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
            values = (output / inputs[0]).where(inputs[0].abs() > 1e-6, torch.nan)[0].cpu()
            means = values.nanmean((1, 2), keepdim=True)
            spread = (values - means).square().nanmean((1, 2)).sqrt().nanmean()
            effect = ((output - inputs[0]).norm() / inputs[0].norm()).nan_to_num(posinf=1).item()
            stats[layer].append((means.nanmean().nan_to_num().item(), spread.nan_to_num().item(), effect))
            side = [min(length, MAP_SIDE) for length in values.shape[1:]]
            coarse = adaptive_avg_pool2d(values.nanmean(0, keepdim=True).nan_to_num(), (side[0], side[1]))
            maps[layer].append(coarse[0].double().round(decimals=4).tolist())

        return observe

    hooks = [gate.register_forward_hook(observer(layer)) for layer, gate in gates.items()]
    for index in range(min(len(images.split), GATE_IMAGES) if gates else 0):
        model(stretched(model, images, index, compute))
    for hook in hooks:
        hook.remove()
    means = {layer: np.mean(values, 0) for layer, values in stats.items()}
    fades = {layer: gate.share.item() for layer, gate in gates.items() if isinstance(gate, FadeIn)}
    summary = [
        GateStats(layer=layer, mean=mean, spread=spread, effect=effect, fade=fades.get(layer))
        for layer, (mean, spread, effect) in means.items()
    ]
    return summary, GateMaps(layers={layer: found[:SAMPLE_IMAGES] for layer, found in maps.items()})

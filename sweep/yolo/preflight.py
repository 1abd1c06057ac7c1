"""What can only be checked with torch, checked before anything trains."""

import io
import traceback
from collections.abc import Sequence

import torch
from torch.serialization import get_unsafe_globals_in_checkpoint

from sweep import costs, machine
from sweep.errors import InputError, describe
from sweep.job import Job
from sweep.recipe import STRIDE
from sweep.shares import MAX_SHARE
from sweep.spec import BASELINE, RunSpec
from sweep.yolo.device import Compute, is_out_of_memory, offer_profile, resolve_devices
from sweep.yolo.learner import Learner
from sweep.yolo.model import build_model, freeze, gates_of, head_outputs
from sweep.yolo.stream import Batch

# The loss pads every image's boxes to the count of the fullest. A mosaic shows parts of four images.
FULLEST_IMAGES_IN_A_MOSAIC = 2


def check(job: Job, specs: Sequence[RunSpec], request: str | None) -> list[str]:
    """Returns the devices for `request`. None checks the models alone, as on a cluster's login node."""
    devices = resolve_devices(request) if request else []
    # A spec that needs no file of the user's and freezes nothing is known to build.
    suspects = {
        (s.model, s.module and s.variant, s.module, s.train.pretrained, s.train.freeze): s
        for s in reversed(specs)
        if s.module or s.train.pretrained or s.train.freeze
    }
    for spec in suspects.values():
        _check_model(spec, job)
    if "cpu" in devices:  # a worker on each core, but no more than the memory holds
        return devices[: max(machine.free_memory() // max(map(costs.cpu_worker_bytes, specs)), 1)]
    if devices:
        check_memory(job, specs, min(devices, key=lambda device: torch.cuda.mem_get_info(device)[0]))
    return devices


def _check_model(spec: RunSpec, job: Job) -> None:
    user = job.sources.modules.get(spec.module or "")
    try:
        model = build_model(spec, job.dataset.names, job.sources)
        for layer, gate in gates_of(model).items() if user else ():
            _check_gate(gate, model.model[layer].cv2.conv.out_channels)
    except Exception as error:
        if user is None or isinstance(error, InputError):
            raise
        lines = [f":{f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename == str(user.file)]
        raise InputError(f"{user.file}{''.join(lines[-1:])}: {user.name}: {describe(error)}") from None
    modules = dict(model.model.named_modules())
    if unknown := [layer for layer in spec.train.freeze if layer not in modules]:
        raise InputError(f"train.freeze: {spec.model} has no layer {unknown[0]} (it has 0 to {len(model.model) - 1})")
    freeze(model, spec.train.freeze)
    if spec.attention == BASELINE and not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(f"train.freeze leaves nothing of {spec.model} to train")


def _check_gate(gate: torch.nn.Module, channels: int) -> None:
    for shape in ((2, channels, 8, 8), (3, channels, 6, 10)):
        features = torch.randn(shape, requires_grad=True)
        output = gate(features.clone())
        if getattr(output, "shape", None) != features.shape:
            given = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            raise ValueError(f"it must keep its input's shape {shape}, but returns {given}")
    learned = {"its input": features} | {n: p for n, p in gate.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(
        output.sum() + torch.zeros((), requires_grad=True), [*learned.values()], allow_unused=True
    )
    for name, gradient in zip(learned, gradients, strict=True):
        if gradient is None or not gradient.isfinite().all():
            raise ValueError(f"no finite gradient reaches {name}")
    content = io.BytesIO()
    try:
        torch.save(traced := torch.fx.symbolic_trace(gate.eval()), content)
    except Exception as error:
        message = f"torch.fx cannot trace it, and weights that ship need that ({describe(error)})"
        raise ValueError(message).with_traceback(error.__traceback__) from None
    content.seek(0)
    needs = [*get_unsafe_globals_in_checkpoint(content)]
    needs += [node.target.__module__ or "torch" for node in traced.graph.nodes if node.op == "call_function"]
    if foreign := [name for name in needs if name.partition(".")[0] not in ("torch", "builtins", "math", "_operator")]:
        raise ValueError(f"its traced form needs {foreign[0]}, which weights that ship cannot count on")
    if not torch.allclose(traced(features.detach().clone()), gate(features.detach().clone()), atol=1e-5):
        raise ValueError("its traced form gives other outputs than the module does in eval mode")


def check_memory(job: Job, specs: Sequence[RunSpec], device: str) -> None:
    """Step the grid's hungriest runs at their worst, beside as much state as a share can hold."""

    def appetite(spec: RunSpec) -> tuple[float, bool, int]:
        side = spec.train.training_sizes()[-1] / spec.train.imgsz
        return costs.stock_size(spec)[1] * side**2 * spec.train.batch, spec.placement == "all", -len(spec.train.freeze)

    compute = Compute.start(device, offer_profile(device), deterministic=specs[0].train.deterministic)
    hungriest = {(s.family, s.attention, s.train.amp): s for s in sorted(specs, key=appetite)}
    limits = []
    for spec in hungriest.values():
        mates = sorted(costs.weight_bytes(other) for other in specs if other.cohort == spec.cohort and other != spec)
        beside = costs.STATE_COPIES * sum(mates[1 - MAX_SHARE :])
        size = spec.train.batch
        while size and not _fits(spec, size, beside, job, compute):
            size //= 2
        if size < spec.train.batch:
            limits.append((size, spec.train.batch, f"{spec.model}-{spec.variant}"))
    if limits:
        size, batch, label = min(limits)
        way_out = f"Batch {size} fits: pass --batch {size}." if size else "No batch fits: lower imgsz or the size."
        raise InputError(f"{label} does not fit in the memory of {compute.profile.name} at batch {batch}. {way_out}")


def _fits(spec: RunSpec, size: int, beside: int, job: Job, compute: Compute) -> bool:
    data, device = job.dataset.audit, compute.device
    side = spec.train.training_sizes()[-1] // STRIDE * STRIDE
    boxes = data.splits["train"].most_in_one_image * FULLEST_IMAGES_IN_A_MOSAIC
    try:
        ballast = torch.empty(beside, dtype=torch.uint8, device=device)
        learner = Learner(spec, data, job.sources, compute)
        zeros = torch.zeros(boxes, device=device)
        targets = {"batch_idx": zeros, "cls": zeros, "bboxes": torch.full((boxes, 4), 0.4, device=device)}
        images = compute.as_input(torch.randint(256, (size, 3, side, side), dtype=torch.uint8, device=device))
        for _ in range(2):  # the optimizer's state exists from the second step on
            learner.train_step(Batch(images, targets, []))
        with torch.no_grad():
            head_outputs(learner.ema.ema, torch.cat([images, images]), learner.precision)
        compute.synchronize()
        del ballast
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True

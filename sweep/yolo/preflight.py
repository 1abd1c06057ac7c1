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
from sweep.yolo.assign import PAIRS
from sweep.yolo.device import Compute, is_out_of_memory, offer_profile, resolve_devices
from sweep.yolo.evaluate import Evaluation
from sweep.yolo.learner import Learner
from sweep.yolo.model import build_model, freeze, gates_of
from sweep.yolo.stream import Batch
from sweep.yolo.targets import pad_targets

# Room for the fragments that several models leave in the allocator.
SPARE_SHARE_OF_GPU = 0.03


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
    """Step and validate the grid's hungriest runs at their worst, beside as much state as a share can hold.

    CUDA graphs are not counted: a worker records them only into spare memory, and gives them up if that runs out.
    """

    def appetite(spec: RunSpec) -> tuple[float, bool, int]:
        side = spec.train.training_sizes()[-1] / spec.train.imgsz
        return costs.stock_size(spec)[1] * side**2 * spec.train.batch, spec.placement == "all", -len(spec.train.freeze)

    compute = Compute.start(device, offer_profile(device), deterministic=specs[0].train.deterministic)
    hungriest = {(s.family, s.attention, s.train.amp): s for s in sorted(specs, key=appetite)}
    limits = []
    for spec in hungriest.values():
        mates = sorted(costs.weight_bytes(other) for other in specs if other.cohort == spec.cohort and other != spec)
        beside = costs.STATE_COPIES * sum(mates[1 - MAX_SHARE :])
        beside += round(SPARE_SHARE_OF_GPU * torch.cuda.mem_get_info()[1]) if compute.is_cuda else 0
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

    def made_up(images: int, side: int) -> Batch:
        """With as many boxes as the assigner takes on at a time, past which its memory does not grow."""
        rows = torch.zeros(max(PAIRS[device.type] // (side // 8) ** 2, 1))
        targets = pad_targets(rows, rows, torch.full((len(rows), 4), 0.4), images).to(device)
        pixels = torch.randint(256, (images, 3, side, side), dtype=torch.uint8, device=device)
        return Batch(compute.as_input(pixels), targets, [])

    try:
        ballast = torch.empty(beside, dtype=torch.uint8, device=device)
        learner = Learner(spec, data, job.sources, compute)
        # Two batches, since the next arrives while one is in use.
        batches = [made_up(size, spec.train.training_sizes()[-1] // STRIDE * STRIDE) for _ in range(2)]
        for batch in batches:
            learner.train_step(batch)
        batches.clear()
        # Validation takes twice as many images, with a margin around each.
        batches += [made_up(min(2 * size, data.splits["val"].images), spec.train.imgsz + STRIDE) for _ in range(2)]
        Evaluation(learner, job.dataset.splits["val"], data.splits["val"].detection_limit).add(batches[0])
        compute.synchronize()
        del ballast
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True

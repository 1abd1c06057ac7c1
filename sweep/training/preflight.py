"""What can only be checked with torch, checked before anything trains."""

import traceback
from collections.abc import Sequence

import torch

from sweep.base import machine
from sweep.base.errors import InputError, describe
from sweep.config.recipe import STRIDE
from sweep.config.spec import RunSpec
from sweep.models.build import build_model, freeze
from sweep.models.checking import check_gate
from sweep.models.gates import make_gate, output_channels
from sweep.planning import costs
from sweep.planning.job import Job
from sweep.planning.shares import MAX_SHARE
from sweep.planning.sources import UserModule
from sweep.training.assign import PAIRS
from sweep.training.device import Compute, is_out_of_memory, offer_profile, resolve_devices
from sweep.training.evaluate import Evaluation
from sweep.training.learner import Learner
from sweep.training.stream import Batch
from sweep.training.targets import pad_targets

# Room for the fragments that several models leave in the allocator.
SPARE_SHARE_OF_GPU = 0.03


def check(job: Job, specs: Sequence[RunSpec], request: str | None) -> list[str]:
    """Returns the devices for `request`. None checks the models alone, as on a cluster's login node."""
    devices = resolve_devices(request) if request else []
    # A spec that needs no file of the user's and freezes nothing is known to build.
    suspects = {
        (s.model, tuple(change for change in s.changes if change.module), s.train.pretrained, s.train.freeze): s
        for s in reversed(specs)
        if _user_module(s, job) or s.train.pretrained or s.train.freeze
    }
    for spec in suspects.values():
        _check_model(spec, job)
    if "cpu" in devices:  # a worker on each core, but no more than the memory holds
        return devices[: max(machine.free_memory() // max(map(costs.cpu_worker_bytes, specs)), 1)]
    if devices:
        check_memory(job, specs, min(devices, key=lambda device: torch.cuda.mem_get_info(device)[0]))
    return devices


def _user_module(spec: RunSpec, job: Job) -> UserModule | None:
    return next((job.sources.modules[change.module] for change in spec.changes if change.module), None)


def _check_model(spec: RunSpec, job: Job) -> None:
    user = _user_module(spec, job)
    try:
        model = build_model(spec.model_copy(update={"changes": ()}), job.dataset.names, job.sources)
        for change in (change for change in spec.changes if change.module):
            for channels in output_channels(model, change.layers).values():
                # Bare, since a fade-in would hide a module that passes no gradient.
                check_gate(make_gate(change.model_copy(update={"start": "random"}), channels, job.sources), channels)
    except Exception as error:
        if user is None or isinstance(error, InputError):
            raise
        lines = [f":{f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename == str(user.file)]
        raise InputError(f"{user.file}{''.join(lines[-1:])}: {user.name}: {describe(error)}") from None
    modules = dict(model.model.named_modules())
    if unknown := [layer for layer in spec.train.freeze if layer not in modules]:
        raise InputError(f"train.freeze: {spec.model} has no layer {unknown[0]} (it has 0 to {len(model.model) - 1})")
    freeze(model, spec.train.freeze)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(f"train.freeze leaves nothing of {spec.model} to train")


def check_memory(job: Job, specs: Sequence[RunSpec], device: str) -> None:
    """Step and validate the grid's hungriest runs at their worst, beside as much state as a share can hold.

    CUDA graphs are not counted: a worker records them only into spare memory, and gives them up if that runs out.
    """

    def appetite(spec: RunSpec) -> tuple[float, int, int]:
        side = spec.train.training_sizes()[-1] / spec.train.imgsz
        gates = sum(len(change.layers) for change in spec.changes)
        return costs.stock_size(spec)[1] * side**2 * spec.train.batch, gates, -len(spec.train.freeze)

    compute = Compute.start(device, offer_profile(device), deterministic=specs[0].train.deterministic)
    hungriest = {(s.family, s.train.amp, *(c.attention for c in s.changes)): s for s in sorted(specs, key=appetite)}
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

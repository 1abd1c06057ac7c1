"""Trying a variant's model before anything trains: in the layout, the precision and the shapes of its training."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from ultralytics.nn.tasks import DetectionModel

from sweep.base.errors import InputError, describe
from sweep.config.changes import Insert
from sweep.config.spec import RunSpec
from sweep.models.build import build_model, freeze
from sweep.models.gates import gates_of
from sweep.models.head import head_outputs
from sweep.models.shipping import standalone
from sweep.models.user_modules import is_users
from sweep.planning.job import Job
from sweep.store.records import Audit
from sweep.training.device import Compute, is_out_of_memory
from sweep.training.exactness import watching_exactness


def try_model(spec: RunSpec, job: Job, compute: Compute) -> list[str]:
    """Refuse what cannot train. Returns what the user should know of the rest."""
    data = job.dataset_of(spec).audit
    # Bare, since a fade-in would hide a module that passes no gradient.
    bare = tuple(c.model_copy(update={"start": "random"}) if isinstance(c, Insert) else c for c in spec.changes)
    with _explaining(spec, job):
        model = build_model(spec.model_copy(update={"changes": bare}), data.names, job.sources)
    _check_freeze(model, spec)
    if not (spec.modules or spec.network.model_file):
        return []
    compute.place(model)
    with watching_exactness() as inexact:
        _try_passes(model, spec, data, job, compute)
    with _explaining(spec, job):
        notes = _needs_of_weights(model, spec, job)
    return notes + [f"{_title(spec, job)} cannot resume exactly on a GPU, since {why}." for why in inexact[:1]]


def _check_freeze(model: DetectionModel, spec: RunSpec) -> None:
    layers, name, modules = spec.recipe.freeze, spec.network.model, dict(model.model.named_modules())
    if unknown := [layer for layer in layers if layer not in modules]:
        raise InputError(f"train.freeze: {name} has no layer {unknown[0]} (it has 0 to {len(model.model) - 1})")
    freeze(model, layers)
    gates = {parameter for gate in gates_of(model).values() for parameter in gate.parameters()}
    if not any(parameter.requires_grad for parameter in model.parameters() if parameter not in gates):
        raise InputError(f"train.freeze leaves nothing of {name} to train")


def _try_passes(model: DetectionModel, spec: RunSpec, data: Audit, job: Job, compute: Compute) -> None:
    recipe, stride, precision = spec.recipe, spec.network.stride, compute.precision(spec.recipe)
    sizes, images = recipe.training_sizes(stride), data.splits["train"].images

    def forward(batch: int, height: int, width: int) -> Any:
        pixels = torch.randint(256, (batch, 3, height, width), dtype=torch.uint8)
        return head_outputs(model, compute.as_input(pixels), precision)

    for side in {sizes[0], sizes[-1]}:
        with _explaining(spec, job, f"in training at {side} px in {str(precision).removeprefix('torch.')}"):
            _check_gradients(model, lambda: forward(min(recipe.batch, images, 2), side, side))  # noqa: B023
    if images % recipe.batch == 1:
        nearby = (recipe.batch + sign * distance for distance in count(1) for sign in (-1, 1))
        batch = next(size for size in nearby if size > 1 and images % size != 1)
        with _explaining(
            spec, job, f"on the last batch of {images:,} images, which is one image. Pass --batch {batch}"
        ):
            forward(1, sizes[0], sizes[0])
    with _explaining(spec, job, "in validation, where images are not square"), torch.no_grad():
        model.eval()
        forward(1, recipe.imgsz - stride, recipe.imgsz + stride)


def _check_gradients(model: DetectionModel, forward: Any) -> None:
    """A published module may have a spare parameter, but not only spare ones."""
    users = [module for module in model.modules() if is_users(module)]
    inputs: dict[nn.Module, list[Tensor]] = {}

    def keep(module: nn.Module, given: tuple[Any, ...]) -> None:
        inputs[module] = [tensor for tensor in tree_leaves(given) if tensor.requires_grad]

    def check_shape(gate: nn.Module, given: tuple[Tensor], output: Any) -> None:
        if getattr(output, "shape", None) != given[0].shape:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(f"it must keep its input's shape {tuple(given[0].shape)}, but returns {found}")

    hooks = [module.register_forward_pre_hook(keep) for module in users]
    hooks += [gate.register_forward_hook(check_shape) for gate in gates_of(model).values()]
    outputs = [output.mean() for output in tree_leaves(forward()) if output.numel()]
    for hook in hooks:
        hook.remove()
    wanted = [{"its input": tensor} for module in users for tensor in inputs[module]]
    wanted += [found for m in users if (found := {n: p for n, p in m.named_parameters() if p.requires_grad})]
    tensors = [tensor for group in wanted for tensor in group.values()]
    flows = torch.autograd.grad(torch.stack(outputs).sum(), tensors, allow_unused=True) if tensors else ()
    gradients = dict(zip(tensors, flows, strict=True))
    for group in wanted:
        found = {name: gradient for name, tensor in group.items() if (gradient := gradients[tensor]) is not None}
        if spoiled := [name for name in found if not found[name].isfinite().all()] if found else list(group):
            raise ValueError(f"no finite gradient reaches {spoiled[0]}")


def _needs_of_weights(model: DetectionModel, spec: RunSpec, job: Job) -> list[str]:
    carried = {type(module).__name__ for module in standalone(model, spec.recipe.imgsz).modules() if is_users(module)}
    return [
        f"{user.title} is no plain trace in its weights, so they will hold its source and run it as they load. "
        f"Besides Ultralytics they will need {', '.join(filter(find_spec, user.packages)) or 'nothing'}."
        for user in map(job.sources.modules.__getitem__, spec.modules)
        if user.name in carried
    ]


def _title(spec: RunSpec, job: Job) -> str:
    return " with ".join(job.sources.modules[module].title for module in spec.modules) or spec.network.model


@contextmanager
def _explaining(spec: RunSpec, job: Job, when: str = "") -> Iterator[None]:
    """An error inside is a user's module's, at its last line on the way there."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error) or not (spec.modules or spec.network.model_file):
            raise
        users = [job.sources.modules[module] for module in spec.modules]
        files = {f"{user.file.parent}/{path}": user for user in users for path in user.texts}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        if frames:
            place = f"{frames[-1].filename}:{frames[-1].lineno}: {files[frames[-1].filename].name}"
        else:
            place = " or ".join(f"{user.file}: {user.name}" for user in users) or spec.network.model
        ratio = f" at ratio {spec.ratio}" if spec.ratio else ""
        raise InputError(f"{place}: {describe(error)}" + (f". It fails{ratio} {when}." if when else ratio)) from None

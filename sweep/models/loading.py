"""Weights files, read."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import fx, nn
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from sweep.base.errors import InputError, describe
from sweep.models.gates import attach_gate
from sweep.models.replacing import take_place_of
from sweep.planning.blueprints import GUARD, HEADS


@contextmanager
def plainly_named(path: Path) -> Iterator[Path]:
    """A copy for Ultralytics, which drops apostrophes from a path, edits some names, and then tries a download."""
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copyfile(path, Path(folder, "weights.pt"))


def load_weights(path: Path, key: str) -> DetectionModel:
    try:
        with plainly_named(path) as copy:
            return load_checkpoint(copy)[0]
    except Exception as error:  # unpickling a wrong file can raise anything
        raise InputError(f"{key}: {path} is not an Ultralytics weights file ({describe(error)})") from None


def is_changed(model: DetectionModel) -> bool:
    """It has layers that its YAML does not give."""
    is_guarded = getattr(model, "yaml", {}).get("backbone", [])[:1] == [GUARD]
    return is_guarded or any(isinstance(module, fx.GraphModule) for module in model.modules())


def load_detector(path: Path) -> DetectionModel:
    """A model as it was trained, with each gate back in its block."""
    model = load_weights(path, "from")
    if not isinstance(model, DetectionModel) or type(model.model[-1]).__name__ not in HEADS:
        raise InputError(f"from: {path} is RT-DETR or a model of another task, and ca-sweep trains YOLO detectors")
    if model.is_fused():
        raise InputError(f"from: {path} is fused for inference, and so cannot train. Give the best.pt of its run.")
    model.yaml["backbone"] = [row for row in model.yaml["backbone"] if row != GUARD]
    for layer in list(model.model):
        if type(layer) is nn.Sequential and len(layer) == 2 and hasattr(layer[0], "i"):
            take_place_of(layer, layer[0], model)
            attach_gate(layer[0], layer[1])
    return model.requires_grad_().train()

"""From a spec to a network: the stock model, its pretrained weights, then each change."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn
from ultralytics.nn.tasks import DetectionModel, load_checkpoint
from ultralytics.utils import ROOT, YAML

from sweep.base.errors import InputError, describe
from sweep.config.families import FAMILIES
from sweep.config.spec import RunSpec
from sweep.models.gates import GATE, attach_gates
from sweep.planning.sources import Sources, file_sha256


def build_model(spec: RunSpec, names: Sequence[str], sources: Sources) -> DetectionModel:
    """A function of the spec alone. The baseline's weights are drawn first, so every variant starts from them."""
    torch.default_generator.manual_seed(spec.seed)
    # By full path: given a bare name, Ultralytics prefers a file of that name in the working directory.
    config = YAML.load(ROOT / "cfg" / "models" / FAMILIES[spec.family].yaml)
    model = DetectionModel(
        config | {"scale": spec.size, "yaml_file": f"{spec.model}.yaml"}, nc=len(names), verbose=False
    )
    if spec.train.pretrained:
        if spec.train.cls_remap:
            model.names = dict(enumerate(names))
        _load_pretrained(model, spec, sources.weights[str(spec.train.pretrained)])
    model.names, model.nc = dict(enumerate(names)), len(names)
    model.end2end = not spec.train.nms
    apply_changes(model, spec, sources)
    return model


def apply_changes(model: DetectionModel, spec: RunSpec, sources: Sources) -> None:
    for change in spec.changes:
        attach_gates(model, change, sources)


def freeze(model: DetectionModel, layers: Sequence[str]) -> None:
    """Put the model in training mode, but for the frozen layers. Gates always train."""
    prefixes = [f"model.{layer}." for layer in layers] + [".dfl."]
    model.train()
    for name, module in model.named_modules():
        if GATE not in name and any(prefix in f"{name}." for prefix in prefixes):
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
            if isinstance(module, nn.BatchNorm2d):
                module.eval()


def _load_pretrained(model: DetectionModel, spec: RunSpec, path: Path) -> None:
    if file_sha256(path) != spec.train.pretrained:
        raise InputError(f"{path} has changed since the sweep was planned. Run the command again.")
    try:
        weights, _ = load_checkpoint(path)
    except Exception as error:  # unpickling a wrong file can raise anything
        raise InputError(f"train.pretrained: {path} is not an Ultralytics weights file ({describe(error)})") from None
    if any(isinstance(module, torch.fx.GraphModule) for module in weights.modules()):
        raise InputError(
            f"train.pretrained: {path} has attention gates, and every sweep has a baseline, whose gates differ: "
            "it has none. Start from a baseline's weights."
        )
    theirs = weights.state_dict()
    backbone = model.model[: len(model.yaml["backbone"])].state_dict(prefix="model.")
    if misfits := [key for key, value in backbone.items() if key not in theirs or theirs[key].shape != value.shape]:
        raise InputError(
            f"train.pretrained: {path} does not hold unfused {spec.model} weights ({misfits[0]} does not fit). "
            "With several sizes, write {model} in the path."
        )
    model.load(weights, verbose=False)

"""From a spec to a network: the baseline, its pretrained weights, then each change."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import nn
from ultralytics.nn.tasks import DetectionModel

from sweep.base.errors import InputError
from sweep.config.changes import Network, Replace
from sweep.config.spec import RunSpec
from sweep.models.gates import GATE, attach_gates
from sweep.models.inheriting import inherit
from sweep.models.loading import is_changed, load_detector, load_weights
from sweep.models.replacing import replace_layers
from sweep.planning.sources import Sources, file_sha256


def build_model(spec: RunSpec, names: Sequence[str], sources: Sources) -> DetectionModel:
    """A function of the spec alone. The baseline's weights are drawn first, so every variant starts from them."""
    torch.default_generator.manual_seed(spec.seed)
    model = _continued(spec, names, sources) if spec.is_continued else _baseline(spec, names, sources)
    shared, loaded_share = list(model.parameters()), getattr(model, "loaded_share", None)
    if spec.network != spec.base_network:
        baseline, model = model, _stock(spec.network, len(names), sources)
        shared = inherit(model, baseline)
    model.names, model.nc = dict(enumerate(names)), len(names)
    model.end2end, model.loaded_share = not spec.recipe.nms, loaded_share
    apply_changes(model, spec, sources)
    fresh = set(model.parameters()).difference(shared)
    model.fresh_layers = [layer.i for layer in model.model if fresh.issuperset(layer.parameters())]
    model.fresh_share = sum(p.numel() for p in fresh) / sum(p.numel() for p in model.parameters())
    if spec.recipe.pretrained != spec.train.pretrained:
        model.fresh_share = 1.0
    return model


def apply_changes(model: DetectionModel, spec: RunSpec, sources: Sources) -> None:
    for change in spec.of_kind(Replace):
        replace_layers(model, change, sources)
        model.has_changed_layers = True
    for insert in spec.inserts:
        attach_gates(model, insert, sources)
        model.has_changed_layers = True


def freeze(model: DetectionModel, layers: Sequence[str]) -> None:
    """Put the model in training mode, but for the frozen layers. Gates and fresh layers always train."""
    frozen = [layer for layer in layers if layer.partition(".")[0] not in map(str, model.fresh_layers)]
    prefixes = [f"model.{layer}." for layer in frozen] + [".dfl."]
    model.train()
    for name, module in model.named_modules():
        if GATE not in name and any(prefix in f"{name}." for prefix in prefixes):
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
            if isinstance(module, nn.BatchNorm2d):
                module.eval()


def _stock(network: Network, classes: int, sources: Sources) -> DetectionModel:
    yaml = deepcopy(sources.blueprints[network].yaml) | {"yaml_file": f"{network.model}.yaml"}
    return DetectionModel(yaml, nc=classes, verbose=False)


def _baseline(spec: RunSpec, names: Sequence[str], sources: Sources) -> DetectionModel:
    model = _stock(spec.base_network, len(names), sources)
    if not spec.recipe.pretrained:
        return model
    weights = load_weights(path := _weights_path(spec, sources), "train.pretrained")
    if is_changed(weights):
        raise InputError(
            f"train.pretrained: {path} has attention gates or replaced layers, and every sweep has a baseline, which "
            "has none. Start from a baseline's weights, or train this model further with --from."
        )
    theirs = weights.state_dict()
    backbone = model.model[: len(model.yaml["backbone"])].state_dict(prefix="model.")
    if misfits := [key for key, value in backbone.items() if key not in theirs or theirs[key].shape != value.shape]:
        raise InputError(
            f"train.pretrained: {path} does not hold unfused {spec.model} weights ({misfits[0]} does not fit). "
            "With several sizes, write {model} in the path."
        )
    # YOLO11 and YOLO26 have backbones of one shape, and heads that differ in this.
    if not spec.base_network.model_file and getattr(weights.model[-1], "reg_max", None) != model.model[-1].reg_max:
        raise InputError(f"train.pretrained: {path} holds another generation's weights than those of {spec.model}.")
    _transfer(weights, model, names, spec)
    loaded = (value for key, value in model.named_parameters() if key in theirs and theirs[key].shape == value.shape)
    model.loaded_share = sum(p.numel() for p in loaded) / sum(p.numel() for p in model.parameters())
    return model


def _continued(spec: RunSpec, names: Sequence[str], sources: Sources) -> DetectionModel:
    """The file's own layers, under a head for this dataset's classes that takes what it can from the file's."""
    weights = load_detector(_weights_path(spec, sources))
    model = DetectionModel(deepcopy(weights.yaml), nc=len(names), verbose=False)
    _transfer(weights, model, names, spec)
    for layer in weights.model[:-1]:
        model.model[layer.i] = layer
    model.has_changed_layers = is_changed(weights) or getattr(weights, "has_changed_layers", False)
    return model


def _transfer(weights: DetectionModel, model: DetectionModel, names: Sequence[str], spec: RunSpec) -> None:
    if spec.recipe.cls_remap:
        model.names = dict(enumerate(names))
    model.load(weights, verbose=False)


def _weights_path(spec: RunSpec, sources: Sources) -> Path:
    path = sources.weights[str(spec.recipe.pretrained)]
    if file_sha256(path) != spec.recipe.pretrained:
        raise InputError(f"{path} has changed since the sweep was planned. Run the command again.")
    return path

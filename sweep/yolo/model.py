"""The stock model, with gates attached to the outputs of its blocks. No layer or weight changes its name."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map
from ultralytics.nn.tasks import DetectionModel, load_checkpoint
from ultralytics.utils import ROOT, YAML
from ultralytics.utils.torch_utils import initialize_weights

from sweep.errors import InputError, describe
from sweep.sources import Sources, file_sha256
from sweep.spec import PLACEMENT_LAYERS, RunSpec
from sweep.yolo.anchors import Anchors
from sweep.yolo.attention import make_gate

GATE = "ca_sweep_gate"
Outputs = dict[str, Any]


def build_model(spec: RunSpec, names: Sequence[str], sources: Sources) -> DetectionModel:
    """A function of the spec alone. The baseline's weights are drawn first, so every variant starts from them."""
    torch.default_generator.manual_seed(spec.seed)
    # By full path: given a bare name, Ultralytics prefers a file of that name in the working directory.
    config = YAML.load(ROOT / "cfg" / "models" / spec.family.removeprefix("yolo") / f"{spec.family}.yaml")
    model = DetectionModel(
        config | {"scale": spec.size, "yaml_file": f"{spec.model}.yaml"}, nc=len(names), verbose=False
    )
    if spec.train.pretrained:
        if spec.train.cls_remap:
            model.names = dict(enumerate(names))
        _load_pretrained(model, spec, sources.weights[str(spec.train.pretrained)])
    model.names, model.nc = dict(enumerate(names)), len(names)
    model.end2end = not spec.train.nms
    attach_gates(model, spec, sources)
    return model


def attach_gates(model: DetectionModel, spec: RunSpec, sources: Sources) -> None:
    for layer in PLACEMENT_LAYERS[spec.placement] if spec.placement else ():
        block = model.model[layer]
        gate = make_gate(spec, block.cv2.conv.out_channels, sources)
        initialize_weights(gate)  # BatchNorm's eps and momentum, as in the rest of the model
        block.add_module(GATE, gate)
        block.register_forward_hook(_apply_gate)


def _apply_gate(block: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
    return getattr(block, GATE)(output)


def gates_of(model: DetectionModel) -> dict[int, nn.Module]:
    return {block.i: getattr(block, GATE) for block in model.model if hasattr(block, GATE)}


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


def head_outputs(model: DetectionModel, images: Tensor, precision: torch.dtype) -> Outputs:
    """The head's raw outputs in fp32, in training or not: bfloat16 is too coarse to decode boxes in."""
    head = model.model[-1]
    was_training, head.training = head.training, True  # only the head's own flag, which skips its decoding
    try:
        with torch.autocast(images.device.type, precision, enabled=precision != torch.float32, cache_enabled=False):
            outputs = model(images)
    finally:
        head.training = was_training
    for branch in outputs.values() if "one2many" in outputs else [outputs]:
        # Only the shapes of the feature maps are used from here on.
        branch["feats"] = [images.new_empty((len(images), 0, *feature.shape[2:])) for feature in branch["feats"]]
    return tree_map(Tensor.float, outputs)


def decode(model: DetectionModel, outputs: Outputs, strides: tuple[float, ...]) -> Tensor:
    """What the model returns in inference."""
    head = model.model[-1]
    branch = outputs["one2one"] if head.end2end else outputs.get("one2many", outputs)
    # The head would make its own anchors for each new shape, and wait for the device several times.
    anchors = Anchors.of(branch["feats"], strides)
    head.anchors, head.strides, head.shape = anchors.centres, anchors.strides, branch["feats"][0].shape
    predictions = head._inference(branch)
    return head.postprocess(predictions.permute(0, 2, 1)) if head.end2end else predictions


def standalone(model: DetectionModel) -> DetectionModel:
    """A copy that names no class of ours: each gate is traced, and follows its block in a Sequential."""
    model = deepcopy(model).cpu().eval().to(memory_format=torch.contiguous_format)
    for layer, gate in gates_of(model).items():
        block = model.model[layer]
        delattr(block, GATE)
        block._forward_hooks.clear()
        model.model[layer] = nn.Sequential(block, torch.fx.symbolic_trace(gate)).eval()
        for attribute in ("i", "f", "type", "np"):
            setattr(model.model[layer], attribute, getattr(block, attribute))
    model.model[-1].shape = None  # forget the anchors of the last batch
    model.args, model.pt_path = {}, None
    return model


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

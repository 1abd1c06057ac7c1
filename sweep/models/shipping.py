"""Weights that plain Ultralytics loads."""

import io
from copy import deepcopy

import torch
import ultralytics
from torch import nn
from ultralytics.nn.tasks import DetectionModel

from sweep.config.spec import RunSpec
from sweep.models.gates import GATE, gates_of


def weights_file(model: DetectionModel, spec: RunSpec) -> bytes:
    """What `YOLO(path)` loads. It stays in fp32, so that it is the very model that was scored."""
    args = {"task": "detect", "imgsz": spec.train.imgsz, **({} if spec.train.nms else {"nms": False})}
    content = io.BytesIO()
    torch.save({"model": standalone(model), "train_args": args, "version": ultralytics.__version__}, content)
    return content.getvalue()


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

"""Weights that plain Ultralytics loads."""

import io
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import ultralytics
from torch import Tensor, fx, nn
from torch.serialization import get_unsafe_globals_in_checkpoint
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.ops import mirror_classes

from sweep.config.spec import RunSpec
from sweep.models.gates import GATE, gates_of
from sweep.models.probing import probe
from sweep.models.replacing import take_place_of
from sweep.models.user_modules import is_users
from sweep.planning.blueprints import GUARD

AT_HAND = ("torch", "builtins", "math", "_operator")


def weights_file(model: DetectionModel, spec: RunSpec) -> bytes:
    """What `YOLO(path)` loads. It stays in fp32, so that it is the very model that was scored."""
    args = {"task": "detect", "imgsz": spec.recipe.imgsz, **({} if spec.recipe.nms else {"nms": False})}
    content = io.BytesIO()
    shipped = standalone(model, spec.recipe.imgsz)
    # Validation sets these too, and a run that is resumed after its last epoch has had none.
    shipped.set_head_attr(max_det=spec.recipe.max_det, agnostic_nms=spec.recipe.agnostic_nms)
    shipped.flip_cls = mirror_classes(model.names) if spec.recipe.edition > 1 else None  # for `augment=True`
    torch.save({"model": shipped, "train_args": args, "version": ultralytics.__version__}, content)
    return content.getvalue()


def with_guard(weights: Path) -> bytes:
    """Of a file with gates that has none, as format 1's."""
    stored, content = torch.load(weights, weights_only=False), io.BytesIO()
    stored["model"].yaml["backbone"].insert(0, GUARD)
    torch.save(stored, content)
    return content.getvalue()


def standalone(model: DetectionModel, imgsz: int) -> DetectionModel:
    """A copy that names no class of ours or of a user's. Each gate follows its block in a Sequential."""
    model = deepcopy(model).cpu().eval().to(memory_format=torch.contiguous_format)
    users = [module for module in model.modules() if is_users(module)]
    passages = probe(model, users, (imgsz, imgsz + int(model.stride.max()))) if users else {}
    carried = {module for module in users if not _can_be_traced(module, passages[module].given)}
    for layer, gate in gates_of(model).items():
        block = model.model[layer]
        delattr(block, GATE)
        block._forward_hooks.clear()
        take_place_of(block, nn.Sequential(block, _traced(gate, carried)), model)
    if getattr(model, "has_changed_layers", False):
        model.yaml["backbone"] = [GUARD, *model.yaml["backbone"]]
    head = model.model[-1]
    head.shape, head.anchors, head.strides = None, torch.empty(0), torch.empty(0)  # those of the last batch
    model.args, model.pt_path = {}, None
    return model.eval()


class _Tracer(fx.Tracer):
    def __init__(self, carried: set[nn.Module]) -> None:
        super().__init__()
        self._carried = carried

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return module in self._carried or super().is_leaf_module(module, name)


def _traced(gate: nn.Module, carried: set[nn.Module]) -> nn.Module:
    """Its modules become plain operations, but for the `carried` ones, which are stored with their source."""
    if gate in carried:
        return gate
    with warnings.catch_warnings(action="ignore"):
        graph = _Tracer(carried).trace(gate)
    graph._tracer_cls = None  # the file would name it
    for node in graph.find_nodes(op="call_method", target="view"):  # Ultralytics predicts in channels-last
        node.target = "reshape"
    return fx.GraphModule(gate, graph, type(gate).__name__)


def _can_be_traced(module: nn.Module, given: Any) -> bool:
    """Whether a trace is the whole module: the same in training, with the same outputs, and needing only torch."""
    if not isinstance(given, Tensor):
        return False
    x, content = torch.randn(2, *given.shape[1:], generator=torch.Generator().manual_seed(0)), io.BytesIO()
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            traced: Any
            in_training, traced = (_traced(deepcopy(module).train(mode), set()) for mode in (True, False))
            torch.save(traced, content)
            content.seek(0)
            needs = [*get_unsafe_globals_in_checkpoint(content)]
            needs += [n.target.__module__ or "torch" for n in traced.graph.nodes if n.op == "call_function"]
            return (
                in_training.code == traced.code
                and all(name.partition(".")[0] in AT_HAND for name in needs)
                and torch.allclose(traced(x.clone()), module(x.clone()), atol=1e-5)
            )
    except Exception:  # tracing runs the user's code on stand-ins for tensors, and can raise anything
        return False

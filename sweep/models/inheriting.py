"""A fair start for another YAML: each layer that matches one of the baseline's takes its tensors."""

from collections.abc import Iterator

from torch import nn
from ultralytics.nn.tasks import DetectionModel

from sweep.models.probing import probe, shapes

BRANCHES = ("cv2", "cv3", "one2one_cv2", "one2one_cv3")  # of the head, each with a module for every stride


def inherit(model: DetectionModel, baseline: DetectionModel) -> list[nn.Parameter]:
    """Layers match by type, stride and shapes, and in their order, whatever their numbers. Returns what was taken."""
    size = (2 * int(max(model.stride.max(), baseline.stride.max())),) * 2
    offered: dict[str, list[nn.Module]] = {}
    for kind, part in _parts(baseline, size):
        offered.setdefault(kind, []).append(part)
    taken: list[nn.Parameter] = []
    for kind, part in _parts(model, size):
        if offered.get(kind):
            part.load_state_dict(offered[kind].pop(0).state_dict())
            taken += part.parameters()
    return taken


def _parts(model: DetectionModel, size: tuple[int, int]) -> Iterator[tuple[str, nn.Module]]:
    """Each with a text that is equal for those that match."""
    *layers, head = model.model
    backbone = len(model.yaml["backbone"])
    places = {layer: "backbone" if layer.i < backbone else "neck" for layer in layers}
    places |= {branch: name for name in BRANCHES for branch in getattr(head, name, None) or ()}
    passages = probe(model, places, size)
    for part, place in places.items():
        tensors = [(name, tensor.shape) for name, tensor in part.state_dict().items()]
        yield repr((place, type(part), shapes(tuple(passages[part])), tensors)), part
    yield repr(head.dfl), head.dfl

"""What planning needs to know of a model, from building it once."""

from pathlib import Path

from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode
from ultralytics.nn.tasks import DetectionModel

from sweep.base.errors import InputError, describe
from sweep.models.head import has_two_heads
from sweep.models.loading import load_detector
from sweep.models.probing import probe
from sweep.planning.blueprints import Survey, Yaml

SIDE = 256  # costs are scaled up from it, which is near enough to balance devices by


def survey(source: Yaml | Path, name: str) -> Survey:
    if isinstance(source, Path):
        model = load_detector(source)
        trained_with = {key: model.args[key] for key in ("imgsz", "nms") if model.args.get(key) is not None}
        if not has_two_heads(model):
            trained_with.pop("nms", None)
    else:
        model, trained_with = _built(source, name), {}
    with FlopCounterMode(display=False) as counter:
        passages = probe(model, model.model[:-1], (SIDE, SIDE))
    return Survey(
        million_parameters=sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        gflops=counter.get_total_flops() / 1e9 * (640 / SIDE) ** 2,
        stride=max(int(model.stride.max()), 32),
        has_two_heads=has_two_heads(model),
        open_layers=[i for i, (_, out) in enumerate(passages.values()) if isinstance(out, Tensor) and out.ndim == 4],
        trained_with=trained_with,
    )


def _built(yaml: Yaml, name: str) -> DetectionModel:
    try:
        return DetectionModel(yaml, verbose=False)
    except Exception as error:
        if isinstance(error, KeyError) and any(error.args[0] == row[2] for row in (*yaml["backbone"], *yaml["head"])):
            raise InputError(
                f"{name}: Ultralytics has no module {error.args[0]}. Leave it out of the YAML, and add it as an "
                "attention, or with `replace` in `changes`."
            ) from None
        raise InputError(f"{name}: Ultralytics cannot build this model ({describe(error)})") from None

"""A config's grid, expanded into runs."""

import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from sweep.config import Config
from sweep.errors import InputError
from sweep.sources import Sources
from sweep.spec import ATTENTIONS, BASELINE, Run, RunSpec


def expand_grid(config: Config, fingerprint: str) -> tuple[list[Run], Sources]:
    """Every run, earlier seeds first and each baseline before its variants."""
    grid, sources = config.grid, Sources()
    variants = _variants(config, sources)
    runs = []
    for seed, family, size, values in product(grid.seed, grid.family, grid.size, product(*config.axes.values())):
        chosen = dict(zip(config.axes, values, strict=True))
        recipe = config.train.model_copy(update=chosen).resolved()
        if recipe.pretrained:
            recipe = recipe.model_copy(update={"pretrained": sources.add_weights(recipe.pretrained, family + size)})
        if not recipe.nms and family != "yolo26":
            raise InputError(f"train.nms: false scores the NMS-free head, and {family} has none")
        shared = {"family": family, "size": size, "seed": seed, "dataset": fingerprint, "train": recipe}
        extra_axes = {key: _label(value) for key, value in chosen.items()}
        runs += [Run(spec=RunSpec(**shared, **variant), extra_axes=extra_axes) for variant in variants]
    _refuse_twins(runs)
    return runs, sources


def _variants(config: Config, sources: Sources) -> list[dict[str, Any]]:
    variants: list[dict[str, Any]] = [{"attention": BASELINE, "ratio": None, "placement": None, "module": None}]
    for attention in config.grid.attention:
        ratios: tuple[int | None, ...] = config.grid.ratio
        sha256 = None
        if attention == BASELINE:
            continue
        if attention not in ATTENTIONS:
            module = sources.add_module(attention)
            attention, sha256 = f"{module.file.name}:{module.name}", module.sha256
            ratios = ratios if module.ratio_argument else (None,)
        variants += [
            {"attention": attention, "ratio": ratio, "placement": placement, "module": sha256}
            for placement, ratio in product(config.grid.placement, ratios)
        ]
    return variants


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        return "-".join(map(_label, value)) or "none"
    text = Path(value).stem if isinstance(value, str) else str(value).lower().removesuffix(".0")
    return re.sub(r"[^\w.+-]", "", text)


def _refuse_twins(runs: list[Run]) -> None:
    ids, labels = Counter(run.run_id for run in runs), Counter(run.label for run in runs)
    for run in runs:
        if labels[run.label] > 1:
            raise InputError(f"two runs would be labelled {run.label}. Rename one of the modules or weight files.")
        if ids[run.run_id] > 1:
            raise InputError(f"{run.label} is the same run as another in the grid. Remove one of the values.")

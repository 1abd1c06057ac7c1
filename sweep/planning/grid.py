"""A config's grid, expanded into runs."""

from collections import Counter
from itertools import product
from typing import Any

from sweep.base.errors import InputError
from sweep.config.attentions import ATTENTIONS, BASELINE
from sweep.config.families import FAMILIES
from sweep.config.recipe import Recipe, Settings, Start
from sweep.config.schema import Config
from sweep.config.spec import Insert, Run, RunSpec, axis_text
from sweep.planning.sources import Sources


def expand_grid(config: Config, fingerprint: str, default_start: Start = "identity") -> tuple[list[Run], Sources]:
    """Every run, earlier seeds first and each baseline before its variants."""
    grid, sources = config.grid, Sources()
    attentions = _attentions(config, sources)
    variants = []
    for family, size, values in product(grid.family, grid.size, product(*config.axes.values())):
        chosen = dict(zip(config.axes, values, strict=True))
        settings = config.train.model_copy(update=chosen)
        recipe = _recipe(settings, family, size, sources)
        start = settings.gate_init or ("identity" if recipe.pretrained else default_start)
        baseline = RunSpec(family=family, size=size, seed=0, dataset=fingerprint, train=recipe)
        axes = {key: axis_text(value) for key, value in chosen.items()}
        if "gate_init" not in chosen or chosen["gate_init"] == config.axes["gate_init"][0]:  # the starts share it
            variants.append((baseline, {key: text for key, text in axes.items() if key != "gate_init"}))
        for attention in attentions:
            insert = Insert(**attention, layers=FAMILIES[family].placements[attention["placement"]], start=start)
            variants.append((baseline.model_copy(update={"changes": (insert,)}), axes))
    seeded = [(spec.model_copy(update={"seed": seed}), axes) for seed in grid.seed for spec, axes in variants]
    runs = [Run(run_id=spec.new_id(), spec=spec, extra_axes=axes) for spec, axes in seeded]
    _refuse_twins(runs)
    return runs, sources


def _recipe(settings: Settings, family: str, size: str, sources: Sources) -> Recipe:
    recipe = settings.recipe()
    if not recipe.nms and not FAMILIES[family].has_nms_free_head:
        raise InputError(f"train.nms: false scores the NMS-free head, and {family} has none")
    if recipe.pretrained:
        return recipe.model_copy(update={"pretrained": sources.add_weights(recipe.pretrained, family + size)})
    return recipe


def _attentions(config: Config, sources: Sources) -> list[dict[str, Any]]:
    found = []
    for attention in config.grid.attention:
        ratios: tuple[int | None, ...] = config.grid.ratio
        sha256 = None
        if attention == BASELINE:
            continue
        if attention not in ATTENTIONS:
            module = sources.add_module(attention)
            attention, sha256 = f"{module.file.name}:{module.name}", module.sha256
            ratios = ratios if module.ratio_argument else (None,)
        found += [
            {"attention": attention, "ratio": ratio, "placement": placement, "module": sha256}
            for placement, ratio in product(config.grid.placement, ratios)
        ]
    return found


def _refuse_twins(runs: list[Run]) -> None:
    ids, labels = Counter(run.run_id for run in runs), Counter(run.label for run in runs)
    for run in runs:
        if labels[run.label] > 1:
            raise InputError(f"two runs would be labelled {run.label}. Rename one of the modules or weight files.")
        if ids[run.run_id] > 1:
            raise InputError(f"{run.label} is the same run as another in the grid. Remove one of the values.")

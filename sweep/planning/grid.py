"""A config's grid, expanded into runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product

from sweep.base.errors import InputError
from sweep.config.attentions import BASELINE
from sweep.config.recipe import Settings, Start
from sweep.config.schema import Config
from sweep.config.spec import Run, RunSpec, axis_text
from sweep.planning.blueprints import Blueprint
from sweep.planning.rows import rows_of
from sweep.planning.variants import Variants


def expand_grid(
    config: Config, datasets: Mapping[str, str], variants: Variants, default_start: Start = "identity"
) -> list[Run]:
    """Every run, earlier seeds first and each baseline before its variants. `datasets` has fingerprints by name."""
    found: list[tuple[RunSpec, dict[str, str], dict[str, str]]] = []
    for name, (model, size), values in product(datasets, _models(config, variants), product(*config.axes.values())):
        chosen = dict(zip(config.axes, values, strict=True))
        settings = config.train.model_copy(update=chosen)
        baseline = variants.baseline(model, settings, datasets[name])
        start = settings.gate_init or ("identity" if baseline.train.pretrained else default_start)
        axes = ({"dataset": name} if name else {}) | {key: axis_text(value) for key, value in chosen.items()}
        if "gate_init" not in chosen or chosen["gate_init"] == config.axes["gate_init"][0]:  # the starts share it
            found.append((baseline, {key: text for key, text in axes.items() if key != "gate_init"}, {}))
        if config.changes:
            found += [(spec, axes, ticks) for spec, ticks in _rows(config, baseline, size, settings, start, variants)]
        elif not config.weights:
            found += [(spec, axes, {}) for spec in _with_attention(config, baseline, model, start, variants)]
    runs = []
    for seed, (spec, axes, ticks) in product(config.grid.seed, found):
        spec = spec.model_copy(update={"seed": seed})
        runs.append(Run(run_id=spec.new_id(), spec=spec, extra_axes=axes, ticks=ticks))
    _refuse_twins(runs)
    return runs


def _models(config: Config, variants: Variants) -> list[tuple[Blueprint, str]]:
    """Each with the size that a change's family takes. A model of one size comes once."""
    if config.weights:
        return [(variants.blueprint_of_weights(config.weights), "")]
    found = ((variants.blueprint(family, size), size) for family, size in product(config.grid.family, config.grid.size))
    return list({model.network: (model, model.network.size or size) for model, size in found}.values())


def _with_attention(
    config: Config, baseline: RunSpec, model: Blueprint, start: Start, variants: Variants
) -> Iterator[RunSpec]:
    for attention in (name for name in config.grid.attention if name != BASELINE):
        ratios = config.grid.ratio if variants.takes_ratio(attention) else (None,)
        for placement, ratio in product(config.grid.placement, ratios):
            yield baseline.model_copy(update={"changes": (variants.insert(model, attention, ratio, placement, start),)})


def _rows(
    config: Config, baseline: RunSpec, size: str, settings: Settings, start: Start, variants: Variants
) -> Iterator[tuple[RunSpec, dict[str, str]]]:
    for row in rows_of(config):
        ticks = {name: config.changes[name] for name in row}
        spec = variants.row(baseline, size, settings, ticks, start)
        yield spec, {variants.fingerprint(tick, size, start): name for name, tick in ticks.items()}


def _refuse_twins(runs: list[Run]) -> None:
    labels, by_id = Counter(run.label for run in runs), {run.run_id: run for run in reversed(runs)}
    for run in runs:
        if labels[run.label] > 1:
            raise InputError(f"two runs would be labelled {run.label}. Rename one of the modules or weight files.")
        if (first := by_id[run.run_id]) is not run:
            raise InputError(f"{run.label} is the same run as another in the grid, {first.label}. Remove one of them.")

"""From what a config says of a baseline and its changes to specs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import digest
from sweep.config.attentions import USER_MODULE, usual_ratio
from sweep.config.changes import Change, Insert, Remodel, Replace, Retrain
from sweep.config.recipe import Recipe, Settings, Start, round_up_to_stride
from sweep.config.schema import Tick
from sweep.config.spec import RunSpec
from sweep.planning.blueprints import Blueprint, Surveyor, blueprint, blueprint_of_weights
from sweep.planning.modules import read_module
from sweep.planning.sources import Sources


class Variants:
    """Each file that they name is read once, into `sources`."""

    def __init__(self, surveyor: Surveyor) -> None:
        self.sources, self._surveyor = Sources(), surveyor
        self._blueprint, self._module = cache(partial(blueprint, surveyor=surveyor)), cache(read_module)

    def blueprint(self, family: str, size: str) -> Blueprint:
        return self._kept(self._blueprint(family, size))

    def blueprint_of_weights(self, file: str) -> Blueprint:
        if not Path(file).is_file():
            raise InputError(f"from: {file}: no such file")
        return self._kept(blueprint_of_weights(Path(file), self.sources.add_weights(file, ""), self._surveyor))

    def _kept(self, found: Blueprint) -> Blueprint:
        return self.sources.blueprints.setdefault(found.network, found)

    def baseline(self, model: Blueprint, settings: Settings, dataset: str) -> RunSpec:
        recipe = self._recipe(settings, model, model)
        return RunSpec(**dict(model.network), seed=0, dataset=dataset, train=recipe)

    def _recipe(self, settings: Settings, baseline: Blueprint, model: Blueprint) -> Recipe:
        recipe, name, stride = settings.recipe(), model.network.model, model.network.stride
        if not recipe.nms and not model.survey.has_two_heads:
            raise InputError(f"train.nms: false scores the NMS-free head, and {model.network.family} has none")
        if recipe.imgsz != (imgsz := max(round_up_to_stride(recipe.imgsz, stride), 2 * stride)):
            raise InputError(
                f"{name} has a stride of {stride}, which imgsz {recipe.imgsz} does not suit. Pass --imgsz {imgsz}."
            )
        if not baseline.yaml:
            return recipe.model_copy(update={"pretrained": baseline.network.model_file})
        if recipe.pretrained is True and baseline.network.model_file:
            raise InputError(f"train.pretrained: {baseline.network.model} has no official weights. Give a file's path.")
        weights = recipe.pretrained and self.sources.add_weights(recipe.pretrained, baseline.network.model)
        return recipe.model_copy(update={"pretrained": weights})

    def takes_ratio(self, attention: str) -> bool:
        if USER_MODULE.fullmatch(attention):
            return self._module(attention, with_ratio=True).call.takes_ratio
        return usual_ratio(attention) is not None

    def insert(self, model: Blueprint, attention: str, ratio: int | None, placement: str, start: Start) -> Insert:
        """Without a `ratio`, a module has the one of its paper, or its own default."""
        if ratio and not self.takes_ratio(attention):
            raise InputError(f"{attention} has no ratio")
        sha256 = None
        if USER_MODULE.fullmatch(attention):
            module = self._module(attention, with_ratio=ratio is not None)
            if module.call.takes_ratio and not ratio:
                raise InputError(f"{attention} needs a ratio")
            attention, sha256 = module.title, self.sources.add_module(module)
        else:
            ratio = ratio or usual_ratio(attention)
        layers = model.layers(placement)
        return Insert(attention=attention, module=sha256, ratio=ratio, placement=placement, layers=layers, start=start)

    def row(self, baseline: RunSpec, size: str, settings: Settings, ticks: Mapping[str, Tick], start: Start) -> RunSpec:
        """Whatever the order of the changes: first the model, then the replacements, then the inserts."""
        setters: dict[str, str] = {}

        def claim(name: str, *things: str) -> None:
            for thing in things:
                if (other := setters.setdefault(thing, name)) != name:
                    raise InputError(
                        f"{other} and {name} both set {thing}, so no row can have both. "
                        "Set rows: single, or list the rows."
                    )

        stock = model = self.sources.blueprints[baseline.base_network]
        changes: list[Change] = []
        with _naming("+".join(ticks)):
            for name, tick in ticks.items():
                claim(name, *(["family"] if tick.family else []), *(f"train.{key}" for key in tick.train))
                settings = settings.model_copy(update=tick.train)
                model = self.blueprint(tick.family, size) if tick.family else model
            if model.network != stock.network:
                changes.append(Remodel(network=model.network))
            if (recipe := self._recipe(settings, stock, model)) != baseline.train:
                changes.append(Retrain(train=recipe))
            replacements = []
            for name, tick in ticks.items():
                for old, new in tick.replace.items():
                    replacements.append(self._replace(model, old, new, tick.placement))
                    claim(name, *(f"layer {layer}" for layer in replacements[-1].layers))
            changes += sorted(replacements, key=lambda change: change.layers)
            changes += [
                self.insert(model, tick.attention, tick.ratio, tick.placement or "all", start)
                for tick in ticks.values()
                if tick.attention
            ]
            if not changes:
                raise InputError("it changes nothing, since the baseline already has these values")
        return baseline.model_copy(update={"changes": tuple(changes)})

    def _replace(self, model: Blueprint, old: str, new: str, placement: str | None) -> Replace:
        types = {layer: model.types[layer] for layer in model.section(placement)}
        layers = tuple(layer for layer, name in types.items() if name.removeprefix("nn.") == old.removeprefix("nn."))
        if not layers:
            raise InputError(
                f"replace: {model.network.model} has no {old} to replace{f' at {placement}' if placement else ''}. "
                f"There are: {', '.join(dict.fromkeys(types.values()))}."
            )
        if not USER_MODULE.fullmatch(new):
            if not re.fullmatch(r"[\w.]+", new):
                raise InputError(
                    f"replace: {new} must be the name of one of Ultralytics' modules, or file.py:ClassName"
                )
            return Replace(old=types[layers[0]], new=new, module=None, layers=layers)
        module = self._module(new, with_ratio=False, replacing=True)
        if module.call.takes_ratio:
            raise InputError(f"replace: {new}: a replacement has no ratio, so write the number")
        return Replace(old=types[layers[0]], new=module.title, module=self.sources.add_module(module), layers=layers)

    def fingerprint(self, tick: Tick, size: str, start: Start) -> str:
        """Of what a change does, so that its rows are known for its own after it is renamed, and not after an edit."""

        def content(text: str | None, **how: bool) -> str | None:
            return self._module(text, **how).sha256 if text and USER_MODULE.fullmatch(text) else text

        files = {
            "attention": tick.attention and (content(tick.attention, with_ratio=tick.ratio is not None), start),
            "replace": {old: content(new, with_ratio=False, replacing=True) for old, new in tick.replace.items()},
            "family": tick.family and (self.blueprint(tick.family, size).network.model_file or tick.family),
        }
        return digest(tick.model_dump(mode="json") | files)[:8]


@contextmanager
def _naming(row: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"changes: row {row}: {error}") from None

"""From a YAML file or a stored sweep, and flags over it, to one Config that is checked in full."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sweep.base.errors import InputError
from sweep.base.phrases import suggest
from sweep.base.yamlfile import explain, parse_yaml, read_yaml
from sweep.config.recipe import Recipe, Settings
from sweep.config.schema import Config, Loading, Slurm, Tick, bundled_configs, bundled_dir
from sweep.config.spec import AXES
from sweep.config.stock import is_args_file, translated
from sweep.config.values import anchored, axis_values, named_datasets

MAX_RUNS = 20_000
SECTIONS = ("grid", "train", "slurm")
KEYS = {
    *(Config.model_fields.keys() - {"axes", "loading", "weights", "notices", *SECTIONS}),
    *("out", "from"),
    *(f"grid.{key}" for key in (*AXES, *Settings.model_fields)),
    *(f"train.{key}" for key in (*Settings.model_fields, *Loading.model_fields)),
    *(f"slurm.{key}" for key in Slurm.model_fields),
}


class Destination(NamedTuple):
    folder: Path
    is_named: bool  # by the user; a default one gives way if it holds another dataset's sweep


def parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"--set {assignment}: expected section.key=value, such as train.lr0=0.002")
    return key.strip(), parse_yaml(value, f"--set {key}") if value.lstrip().startswith(("[", "{")) else value or None


def load_config(
    source: Path | Mapping[str, Any] | None,
    flags: Mapping[str, Any],
    stored: dict[str, Any] | None = None,
    flags_are: str = "command line",
) -> tuple[Config, Destination]:
    """The config and its output folder. `stored` is the config that the sweep folder `source` holds."""
    given = _Given()
    if not isinstance(source, Path):
        default_out = None
        given.add(source or {}, "config", Path.cwd())
    elif stored is not None:
        default_out = source
        given.add(stored, str(source), source)
    else:
        path = bundled_dir() / f"{source}.yaml" if str(source) in bundled_configs() and not source.is_file() else source
        if not path.is_file():
            what = "not a sweep's folder (a dataset goes after --data)" if path.is_dir() else "no such config file"
            raise InputError(f"{source}: {what}. Bundled configs: {', '.join(bundled_configs())}.")
        default_out = Path("results", path.stem)
        raw = read_yaml(path)
        if isinstance(raw.get("train"), str | list) and raw.keys() & {"names", "nc"}:
            raise InputError(f"{source}: this describes a dataset, and is no config. Give it after --data.")
        given.add({"train": raw} if is_args_file(raw) else raw, str(path), path.parent)
    given.add(flags, flags_are, Path.cwd())
    if "data" not in given.values:
        raise InputError(
            "\n".join([*given.refusals, "no dataset is named: pass --data PATH, or set data in the config"])
        )
    out = given.values.pop("out", None)
    config = given.validate()
    if out is not None:
        return config, Destination(Path(str(out)).expanduser(), is_named=True)
    data = Path(next(iter(config.datasets.values())))
    name = data.parent.name if data.is_file() else data.name
    folder = default_out or Path("results", f"{Path(config.weights).stem}-on-{name}" if config.weights else name)
    return config, Destination(folder, is_named=stored is not None)


class _Given:
    """Values by dotted key, each with the file or flag that gave it. A later source overrides an earlier one."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.notices: list[str] = []
        self.refusals: list[str] = []  # kept, so that one message has them all

    def add(self, raw: Mapping[str, Any], source: str, base: Path) -> None:
        flat, notices, refusals = translated(_flatten(raw, source), base)
        self.notices += [f"{source}: {text}" for text in notices]
        self.refusals += [f"{source}: {text}" for text in refusals]
        for key, value in flat.items():
            section, _, name = key.partition(".")
            if section == "changes" and name:
                self._set_in_changes(name.split("."), anchored(key, value, base), source)
                continue
            if key not in KEYS:
                self.refusals.append(_unknown(key, source))
                continue
            if section in ("grid", "train") and name in Settings.model_fields:
                twin = f"{'train' if section == 'grid' else 'grid'}.{name}"
                if twin in flat:
                    raise InputError(f"{source}: {name} stands in both grid and train. Keep one.")
                self.values.pop(twin, None)
            if value is None:
                self.values.pop(key, None)
                continue
            if section in ("grid", "rows"):
                value = axis_values(name, value)
            if value in ([], {}) and section in ("grid", "rows", "data"):
                raise InputError(f"{source}: {key} is empty")
            value = anchored(key, value, base)
            self.values[key], self.sources[key] = named_datasets(value, source) if key == "data" else value, source
        if "grid.size" in flat and "grid.size" in self.values:
            self._split_model_names(source, family_is_given="grid.family" in flat)

    def _set_in_changes(self, keys: list[str], value: Any, source: str) -> None:
        """`--set changes.CA.ratio=16`. The class in `replace.nn.Upsample` has a dot of its own."""
        *outer, last = ["changes", *keys[:2], *([".".join(keys[2:])] if keys[2:] else [])]
        place = self.values
        for key in outer:
            place[key] = place = dict(place[key]) if isinstance(place.get(key), dict) else {}
        place.pop(last, None) if value is None else place.update({last: value})
        self.sources["changes"] = source

    def _split_model_names(self, source: str, *, family_is_given: bool) -> None:
        """`size: yolo11n` names a family too."""
        names = [re.fullmatch(r"(yolov?\d+)?(.*)", str(size).lower(), re.DOTALL) for size in self.values["grid.size"]]
        families = {name[1] for name in names if name and name[1]}
        if family_is_given and families:
            families |= {str(family).lower() for family in self.values.get("grid.family", ())}
        if len(families) > 1:
            raise InputError(f"{source}: grid.size mixes families. List them in grid.family, and the sizes as letters.")
        if families:
            self.values["grid.family"], self.sources["grid.family"] = list(families), source
        self.values["grid.size"] = [name[2] for name in names if name]

    def validate(self) -> Config:
        nested: dict[str, Any] = {}
        for key, value in self.values.items():
            section, _, name = key.partition(".")
            if section == "grid" and name not in AXES:
                section, value = "axes", self._typed_axis(name, value)
            elif section == "train" and name in Loading.model_fields:
                section = "loading"
            if name:
                nested.setdefault(section, {})[name] = value
            else:
                nested[key] = value
        if "from" in nested:
            nested.setdefault("grid", {}).setdefault("seed", [0])
        self._check_keys_of_changes()
        try:
            config = Config(**nested, notices=self.notices)
        except ValidationError as error:
            self.refusals.append(str(explain(error, self._place)))
        if self.refusals:
            raise InputError("\n".join(self.refusals))
        self._refuse_what_has_no_effect(config)
        axes = [*config.grid.model_dump(exclude=set(config.unused_axes())).values(), *config.axes.values()]
        rows = 2 ** len(config.changes) if "all" in config.rows else len(config.rows) + 2 * len(config.changes)
        count = math.prod(map(len, axes)) * len(config.datasets) * rows
        if count > MAX_RUNS:
            raise InputError(f"the grid has {count:,} combinations, and the limit is {MAX_RUNS:,}")
        return config

    def _check_keys_of_changes(self) -> None:
        changes = self.values.get("changes")
        for name, tick in changes.items() if isinstance(changes, dict) else ():
            place = f"{self.sources['changes']}: changes.{name}"
            if not isinstance(tick, dict):
                raise InputError(f"{place}: write it as a mapping, such as {{attention: ca, placement: neck}}")
            for key in tick.keys() - Tick.model_fields.keys():
                hint = f" Did you mean train: {{{key}: ...}}?" if key in Recipe.model_fields else ""
                raise InputError(f"{place}: unknown key {key}.{hint or suggest(key, Tick.model_fields)}")
            for key in tick["train"].keys() - Recipe.model_fields.keys() if isinstance(tick.get("train"), dict) else ():
                raise InputError(f"{place}: a change cannot set train.{key}.{suggest(key, Recipe.model_fields)}")

    def _refuse_what_has_no_effect(self, config: Config) -> None:
        idle = [f"grid.{axis}" for axis in config.unused_axes()]
        if config.weights:
            idle += ["changes", "grid.pretrained", *(["train.pretrained"] if config.train.pretrained else [])]
        why = "from trains the file's own model" if config.weights else "changes stands in its place"
        reasons = dict.fromkeys(idle, why)
        reasons |= {"grid.gate_init": "rows have one start: set it in train"} if config.changes else {}
        reasons |= {"settle": "from trains one model, with nothing to compare"} if config.weights else {}
        reasons |= {} if config.changes else {"rows": "there are no changes to make rows of"}
        for key in reasons.keys() & self.values.keys():
            raise InputError(f"{self.sources[key]}: {key} has no use here, since {reasons[key]}. Remove it.")

    def _typed_axis(self, name: str, values: list[Any]) -> tuple[Any, ...]:
        try:
            return tuple(dict.fromkeys(getattr(Settings(**{name: value}), name) for value in values))
        except ValidationError as error:
            raise explain(error, lambda _: self._place(["grid", name])) from None

    def _place(self, keys: list[str]) -> str:
        if keys[0] == "changes":
            return f"{self.sources['changes']}: {'.'.join(keys)}"
        key = ".".join(keys[:2]).replace("loading.", "train.")
        key = key if key in self.sources else keys[0]
        return f"{self.sources[key]}: {key}"


def _flatten(raw: Mapping[str, Any], source: str) -> dict[str, Any]:
    flat = {}
    for key, value in raw.items():
        if key not in SECTIONS:
            flat[key] = value
        elif isinstance(value, dict):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        elif value is not None:
            raise InputError(f"{source}: {key} is a section: put `key: value` lines under it, indented")
    return flat


def _unknown(key: str, source: str) -> str:
    name = key.rpartition(".")[2]
    misplaced = [known for known in (f"train.{name}", f"grid.{name}", name) if known in KEYS]
    hint = f" Did you mean {misplaced[0]}?" if misplaced else suggest(key, sorted(KEYS))
    return f"{source}: unknown key {key}.{hint or ' docs/config.md lists the keys that ca-sweep honours.'}"

"""From a YAML file or a stored sweep, and flags over it, to one Config that is checked in full."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sweep.base.errors import InputError
from sweep.base.phrases import suggest
from sweep.base.yamlfile import explain, parse_yaml, read_yaml
from sweep.config.recipe import MIN_IMGSZ, REFUSED, Settings
from sweep.config.schema import DEMO, USER_MODULE, Config, Loading, Slurm, bundled_configs, bundled_dir
from sweep.config.spec import AXES

MAX_RUNS = 20_000
SECTIONS = ("grid", "train", "slurm")
KEYS = {
    *(Config.model_fields.keys() - {"axes", "loading", *SECTIONS}),
    "out",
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
        given.add(read_yaml(path), str(path), path.parent)
    given.add(flags, flags_are, Path.cwd())
    if "data" not in given.values:
        raise InputError("no dataset is named: pass --data PATH, or set data in the config")
    out = given.values.pop("out", None)
    config = given.validate()
    if out is not None:
        return config, Destination(Path(str(out)).expanduser(), is_named=True)
    data = Path(config.data)
    folder = default_out or Path("results", data.parent.name if data.is_file() else data.name)
    return config, Destination(folder, is_named=stored is not None)


class _Given:
    """Values by dotted key, each with the file or flag that gave it. A later source overrides an earlier one."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.sources: dict[str, str] = {}

    def add(self, raw: Mapping[str, Any], source: str, base: Path) -> None:
        flat = _flatten(raw, source)
        for key, value in flat.items():
            section, _, name = key.partition(".")
            if key not in KEYS:
                _check_unlisted(key, value, source)
                continue
            if section in ("grid", "train") and name in Settings.model_fields:
                twin = f"{'train' if section == 'grid' else 'grid'}.{name}"
                if twin in flat:
                    raise InputError(f"{source}: {name} stands in both grid and train. Keep one.")
                self.values.pop(twin, None)
            if value is None:
                self.values.pop(key, None)
                continue
            if section == "grid":
                value = _axis_values(name, value)
                if not value:
                    raise InputError(f"{source}: {key} is empty")
            self.values[key], self.sources[key] = _anchor(key, value, base), source
        if "grid.size" in flat and "grid.size" in self.values:
            self._split_model_names(source, family_is_given="grid.family" in flat)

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
        try:
            config = Config(**nested)
        except ValidationError as error:
            raise explain(error, self._place) from None
        count = math.prod(map(len, (*config.grid.model_dump().values(), *config.axes.values())))
        if count > MAX_RUNS:
            raise InputError(f"the grid has {count:,} combinations, and the limit is {MAX_RUNS:,}")
        return config

    def _typed_axis(self, name: str, values: list[Any]) -> tuple[Any, ...]:
        try:
            return tuple(dict.fromkeys(getattr(Settings(**{name: value}), name) for value in values))
        except ValidationError as error:
            raise explain(error, lambda _: self._place(["grid", name])) from None

    def _place(self, keys: list[str]) -> str:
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


def _check_unlisted(key: str, value: Any, source: str) -> None:
    section, _, name = key.rpartition(".")
    if section in ("grid", "train") and name in REFUSED:
        harmless, reason = REFUSED[name]
        if str(value).lower() in harmless:
            return
        raise InputError(f"{source}: {key} is refused: {reason}.")
    misplaced = [known for known in (f"train.{name}", f"grid.{name}", name) if known in KEYS]
    hint = f" Did you mean {misplaced[0]}?" if misplaced else suggest(key, sorted(KEYS))
    raise InputError(f"{source}: unknown key {key}.{hint or ' docs/config.md lists the keys that ca-sweep honours.'}")


def _axis_values(name: str, value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    values = [part for item in values for part in (_split_commas(item) if isinstance(item, str) else [item])]
    # As a fraction, multi_scale is at most 1, so a bare pair of sizes can only be one range.
    if name == "multi_scale" and len(values) == 2 and all(str(v).isdecimal() and int(v) >= MIN_IMGSZ for v in values):
        return [values]
    return values


def _split_commas(text: str) -> list[str]:
    is_one_file = len(re.findall(r"\.pt\b|\.py:", text)) == 1 and (text.endswith(".pt") or USER_MODULE.fullmatch(text))
    if os.path.isabs(text) and is_one_file:
        return [text]  # a path may hold a comma
    return [part.strip() for part in re.split("[,，]", text) if part.strip()]


def _anchor(key: str, value: Any, base: Path) -> Any:
    """Make the paths in a value absolute, from the folder of the file that gave it."""
    if isinstance(value, list):
        return [_anchor(key, item, base) for item in value]
    if not isinstance(value, str) or not value:
        return value
    is_path = (
        (key == "data" and value != DEMO)
        or (key == "claims" and Path(value).suffix)
        or (key == "grid.attention" and USER_MODULE.fullmatch(value))
        or (key.endswith(".pretrained") and isinstance(Settings(pretrained=value).pretrained, str))
    )
    return os.path.abspath(base / os.path.expanduser(value)) if is_path else value

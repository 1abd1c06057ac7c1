"""A model's YAML, and what building it once has shown. That is kept in the cache, so planning seldom needs torch."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sweep.base import machine
from sweep.base.errors import InputError, StorageError
from sweep.base.files import cache_dir, digest, read_text, write_atomically
from sweep.base.record import Record
from sweep.base.yamlfile import MAX_MB, read_yaml
from sweep.config.changes import Network
from sweep.config.families import MODEL_NAME, bundled_yamls, is_own_yaml, size_in, without_size

HEADS = ("Detect", "v10Detect")
MAX_LAYERS = 1000
BLOCK = re.compile(r"C[123](?!PSA|fAttn).*|A2C2f|RepC3|Bottleneck.*|.*(?<!SPP)ELAN\d?")  # C2f and its like

# To train a file further, Ultralytics builds its YAML anew, and would lose every layer that is not in there. With this
# as the YAML's first layer it stops instead, and gives the name that it cannot find.
GUARD_TEXT = "Ultralytics would lose the changed layers of this model. Train it with `ca-sweep run --from FILE`"
GUARD = [-1, 1, GUARD_TEXT, []]
Yaml = dict[str, Any]


class Survey(Record):
    """At 80 classes and 640 px."""

    million_parameters: float
    gflops: float
    stride: int
    has_two_heads: bool
    open_layers: tuple[int, ...]  # those that give one feature map, and so can take a module
    trained_with: dict[str, Any] = {}  # of a weights file: the `train` keys that it remembers


# Builds a YAML, or loads weights. The second argument is what an error calls it.
Surveyor = Callable[[Yaml | Path, str], Survey]


@dataclass(frozen=True)
class Blueprint:
    network: Network
    yaml: Yaml  # with its `scale`; empty for a weights file
    survey: Survey

    @property
    def types(self) -> list[str]:
        return [row[2] for row in (*self.yaml["backbone"], *self.yaml["head"])]

    def named(self, layers: tuple[int, ...]) -> str:
        return ", ".join(f"{layer} {self.types[layer]}" for layer in layers)

    def section(self, placement: str | None) -> tuple[int, ...]:
        """Where `replace` looks: every layer of the model, its backbone or its neck, or else the placement's own."""
        backbone, end = len(self.yaml["backbone"]), len(self.types) - 1
        sections = {None: range(end), "all": range(backbone), "neck": range(backbone, end)}
        return tuple(sections[placement]) if placement in sections else self.layers(str(placement))

    def layers(self, placement: str) -> tuple[int, ...]:
        rows, types, backbone = [*self.yaml["backbone"], *self.yaml["head"]], self.types, len(self.yaml["backbone"])
        blocks = [
            layer for layer, row in enumerate(rows) if BLOCK.fullmatch(row[2]) or (row[2] == "Conv" and row[1] > 1)
        ]
        early = [layer for layer in blocks if layer < backbone]
        feeding = sorted(layer % (len(rows) - 1) for layer in rows[-1][0])
        by_name = {
            "all": early,
            "early": early[:-1],
            "deep": early[-2:],
            "sppf": [layer for layer, name in enumerate(types) if name.startswith("SPP")],
            "neck": [layer for layer in blocks if layer >= backbone] or feeding,
            "head": feeding,
        }
        layers = tuple(by_name[placement] if placement in by_name else map(int, placement.split("+")))
        closed = [layer for layer in layers if layer not in self.survey.open_layers]
        if closed or not layers:
            cause = "has no such block"
            if closed:
                is_there = closed[0] < len(rows)
                cause = f"cannot take a module after layer {self.named((closed[0],)) if is_there else closed[0]}"
            raise InputError(
                f"placement {placement}: {self.network.model} {cause}. "
                f"These layers can take one: {self.named(self.survey.open_layers)}."
            )
        return layers


def blueprint(family: str, size: str, surveyor: Surveyor) -> Blueprint:
    """A size in the name, as in `yolov8s-p2`, comes before the grid's. So it does in Ultralytics."""
    is_own = is_own_yaml(family)
    name = Path(family).stem if is_own else family
    size = size_in(name) or size
    file = Path(family) if is_own else _bundled_file(name, size)
    content = _read(file) if is_own else _read_bundled(file)
    sha256 = digest({key: value for key, value in content.items() if key != "nc"}) if is_own else None
    if not content.get("scales"):
        size = size_in(file.stem)
    elif size not in content["scales"]:
        raise InputError(f"{file if is_own else name} has no size {size}. It has: {', '.join(content['scales'])}.")
    content = content | {"scale": size, "nc": 80}
    survey = _surveyed(content, str(file), surveyor)
    name = re.sub(r"[^\w.-]+", "_", name) if is_own else without_size(name)
    return Blueprint(Network(family=name, size=size, model_file=sha256, stride=survey.stride), content, survey)


def blueprint_of_weights(file: Path, sha256: str, surveyor: Surveyor) -> Blueprint:
    survey = _surveyed(file, str(file), surveyor, sha256)
    name = re.sub(r"[^\w.+=-]+", "_", file.stem)
    return Blueprint(Network(family=name, size="", model_file=sha256, stride=survey.stride), {}, survey)


def _bundled_file(name: str, size: str) -> Path:
    files, family, parts = bundled_yamls(), without_size(name), MODEL_NAME.fullmatch(name)
    assert parts
    if file := files.get(parts["generation"] + size + parts["suffix"]) or files.get(family):
        return file
    sizes = [size_in(stem) for stem in files if without_size(stem) == family]
    raise InputError(f"{family} has no size {size}. It has: {', '.join(sizes)}.")


@cache
def _read_bundled(file: Path) -> Yaml:
    return yaml.load(file.read_bytes(), yaml.CSafeLoader)


def _read(file: Path) -> Yaml:
    read_yaml(file)  # for its limits and its messages, but it gives only text
    try:
        content = yaml.safe_load(read_text(file, MAX_MB).expandtabs(2).replace("\xa0", " "))
        digest(content)
    except (yaml.YAMLError, TypeError) as error:
        raise InputError(f"{file}: it holds more than plain values ({str(error).splitlines()[0]})") from None
    if not all(isinstance(content.get(key), list) and content[key] for key in ("backbone", "head")):
        raise InputError(f"{file}: not a model's YAML, which lists layers under `backbone` and `head`")
    rows = [*content["backbone"], *content["head"]]
    if len(rows) > MAX_LAYERS:
        raise InputError(f"{file}: it has {len(rows):,} layers, and the limit is {MAX_LAYERS:,}")
    for layer, row in enumerate(rows):
        if not isinstance(row, list) or [*map(type, row[1:])] != [int, str, list]:
            raise InputError(f"{file}: layer {layer} must be [from, repeats, module, [arguments]]")
    if rows[-1][2] not in HEADS:
        raise InputError(f"{file}: its head is {rows[-1][2]}, and ca-sweep trains {' and '.join(HEADS)} only")
    return content


def _surveyed(model: Yaml | Path, name: str, surveyor: Surveyor, sha256: str | None = None) -> Survey:
    file = cache_dir() / "models" / f"{digest([sha256 or model, machine.versions()])[:24]}.json"
    with suppress(OSError, ValidationError):
        return Survey.model_validate_json(file.read_bytes())
    survey = surveyor(model, name)
    with suppress(StorageError):
        write_atomically(file, survey.model_dump_json(), sync=False)
    return survey

"""The model families: Ultralytics' own YAML files, found without loading it, and the names of sizes and placements."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from sweep.base.phrases import suggest

Size = Literal["n", "s", "m", "l", "x", "t", "b", "c", "e"]
PLACEMENTS = ("all", "early", "deep", "sppf", "neck", "head")
# The layers that format 1's placements stand for. An id names any others.
BACKBONE = {"all": (2, 4, 6, 8), "early": (2, 4, 6), "deep": (6, 8), "sppf": (9,)}
YAML_SUFFIXES = (".yaml", ".yml")
MODEL_NAME = re.compile(r"(?P<generation>yolov?\d+)(?P<size>[nsmlxtbce]?)(?P<suffix>[-_].*|)")
OTHER_TASKS = re.compile(r"rtdetr|yoloe|world|-(cls|seg|pose|obb|sem|depth)\b")


@cache
def bundled_yamls() -> dict[str, Path]:
    package = find_spec("ultralytics")
    assert package and package.origin
    files = sorted(Path(package.origin).parent.glob("cfg/models/*/*.yaml"))
    return {file.stem: file for file in files if not OTHER_TASKS.search(file.stem)}


def without_size(name: str) -> str:
    found = MODEL_NAME.fullmatch(name)
    return found["generation"] + found["suffix"] if found else name


def size_in(name: str) -> str:
    found = MODEL_NAME.fullmatch(name)
    return found["size"] if found else ""


def bundled_families() -> list[str]:
    return list(dict.fromkeys(map(without_size, bundled_yamls())))


def is_own_yaml(family: str) -> bool:
    return family.lower().endswith(YAML_SUFFIXES)


def _known_family(name: str) -> str:
    if is_own_yaml(name):
        return name
    if OTHER_TASKS.search(name := name.lower()):
        raise ValueError(f"{name} is RT-DETR or a model of another task, and ca-sweep trains YOLO detectors")
    if without_size(name) not in (known := bundled_families()):
        raise ValueError(f"must be a model's .yaml file, or one of {', '.join(known)}.{suggest(name, known)}")
    return name


def _known_placement(value: Any) -> str:
    text = "+".join(map(str, value)) if isinstance(value, list) else str(value).lower().replace(" ", "")
    if re.fullmatch(r"[0-9]{1,4}(\+[0-9]{1,4})*", text):
        return "+".join(map(str, sorted(set(map(int, text.split("+"))))))
    if text not in PLACEMENTS:
        raise ValueError(f"must be {', '.join(PLACEMENTS)}, or layer numbers such as 4+6+8")
    return text


FamilyName = Annotated[str, AfterValidator(_known_family)]
Placement = Annotated[str, BeforeValidator(_known_placement)]

"""A config's values as people type them: lists in one string, and paths from the file that holds them."""

import os
import re
from pathlib import Path
from typing import Any

from sweep.base.errors import InputError
from sweep.config.attentions import USER_MODULE
from sweep.config.families import OTHER_TASKS, bundled_families, is_own_yaml, without_size
from sweep.config.recipe import MIN_IMGSZ, Settings
from sweep.config.schema import DEMO


def axis_values(name: str, value: Any) -> list[Any]:
    values: list[Any] = []
    for item in value if isinstance(value, list) else [value]:
        for part in _split_commas(item) if isinstance(item, str) else [item]:
            if values and isinstance(part, str) and _is_open_call(values[-1]):
                values[-1] += f", {part}"
            else:
                values.append(part)
    # As a fraction, multi_scale is at most 1, so a bare pair of sizes can only be one range.
    if name == "multi_scale" and len(values) == 2 and all(str(v).isdecimal() and int(v) >= MIN_IMGSZ for v in values):
        return [values]
    return values


def _is_open_call(value: Any) -> bool:
    """A comma between a module's brackets ends no value, although YAML takes it so in a list."""
    call = value.partition(".py:")[2] if isinstance(value, str) else ""
    return call.count("(") > call.count(")")


def _split_commas(text: str) -> list[str]:
    files = re.findall(r"\.pt\b|\.py:|\.ya?ml\b", text)
    is_one_file = len(files) == 1 and (text.endswith(".pt") or is_own_yaml(text) or USER_MODULE.fullmatch(text))
    if os.path.isabs(text) and is_one_file:
        return [text]  # a path may hold a comma
    return [part.strip() for part in re.split("[,，]", text) if part.strip()]


def anchored(key: str, value: Any, base: Path) -> Any:
    """Make the paths in a value absolute, from the folder of the file that gave it."""
    if isinstance(value, list):
        return [anchored(key, item, base) for item in value]
    if isinstance(value, dict):
        return {name: anchored(f"{key}.{name}", item, base) for name, item in value.items()}
    if not isinstance(value, str) or not value:
        return value

    def absolute(path: str) -> str:
        return os.path.abspath(base / os.path.expanduser(path))

    section = key.partition(".")[0]
    if section in ("grid", "changes") and (module := USER_MODULE.fullmatch(value)):
        return absolute(module["file"]) + value[module.end("file") :]
    if section in ("grid", "changes") and key.endswith(".family") and is_own_yaml(value):
        name = value.rpartition(".")[0]
        is_bundled = without_size(name) in bundled_families() or OTHER_TASKS.search(name)
        return name if is_bundled and not os.path.exists(absolute(value)) else absolute(value)
    is_path = (
        (section == "data" and value != DEMO)
        or key == "from"
        or (key == "claims" and Path(value).suffix)
        or (key.endswith(".pretrained") and isinstance(Settings(pretrained=value).pretrained, str))
    )
    return absolute(value) if is_path else value


def named_datasets(data: Any, source: str) -> Any:
    """A list of datasets becomes a mapping, with names from their paths."""
    paths = list(data.values()) if isinstance(data, dict) else data
    if isinstance(paths, list) and not all(isinstance(path, str) for path in paths):
        raise InputError(f"{source}: data: must be a path, a list of paths, or names with paths: {{A: path, B: path}}")
    if not isinstance(data, list):
        return data
    if len(data := list(dict.fromkeys(data))) == 1:
        return data[0]
    named = {dataset_name(path): path for path in data}
    if len(named) < len(data):
        raise InputError(f"{source}: data: two of the paths give the same name. Name them: {{A: path, B: path}}")
    return named


def dataset_name(data: str) -> str:
    path = Path(data)
    name = path.parent.name if path.stem in ("data", "dataset") and path.suffix else path.stem
    return re.sub(r"[^\w.-]+|^[.-]", "_", name)[:40]

"""YAML as people type it, and validation errors in their words.

Every scalar is read as text, and the record that it goes into gives it a type. So `1e-3` is a
number where one is wanted, and class names such as `no` or `007` stay as they are written.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sweep.base.errors import InputError
from sweep.base.files import read_text

MAX_MB = 2
MAX_VALUES = 200_000
MAX_DEPTH = 20
NULLS = {"", "~", "null", "Null", "NULL"}


def read_yaml(path: Path, *, nulls: bool = True) -> dict[str, Any]:
    content = parse_yaml(read_text(path, MAX_MB), str(path), nulls=nulls)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`")
    return content


def parse_yaml(text: str, source: str, *, nulls: bool = True) -> Any:
    budget = MAX_VALUES

    def build(node: yaml.Node, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.ScalarNode):
            return None if nulls and node.style is None and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            key = str(build(key_node, depth + 1))
            if key in mapping:
                raise InputError(f"{source}:{key_node.start_mark.line + 1}: the key {key} is given twice")
            mapping[key] = build(value, depth + 1)
        return mapping

    try:
        # YAML takes neither a tab nor a no-break space as spacing, but people type the one and paste the other.
        root = yaml.compose(text.replace("\t", "  ").replace("\xa0", " "), yaml.BaseLoader)
        return None if root is None else build(root, 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(
            f"{source}: past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels, with its aliases expanded"
        ) from None


def explain(error: ValidationError, place: Callable[[list[str]], str]) -> InputError:
    """One line for each wrong value. `place` names where the value at a path of keys was given."""
    lines: dict[str, str] = {}
    for problem in error.errors():
        where = place([key for key in problem["loc"] if isinstance(key, str)])
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        given = "" if isinstance(problem["input"], dict) else f" (got {str(problem['input'])[:80]})"
        lines.setdefault(where, f"{where}: {cause}{given}")
    return InputError("\n".join(lines.values()))

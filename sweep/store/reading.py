"""Records to and from files."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sweep.base.errors import describe
from sweep.base.files import retry_while_locked, write_atomically
from sweep.base.record import Record


def stored_text(file: Path) -> str:
    try:
        return retry_while_locked(lambda: file.read_text(encoding="utf-8", errors="replace"))
    except (FileNotFoundError, NotADirectoryError):
        return ""


def write_record(file: Path, record: Record) -> None:
    write_atomically(file, record.model_dump_json(indent=1) + "\n")


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def spare_of(file: Path) -> Path:
    return file.with_name(f".{file.name}.spare")


def write_twice(file: Path, text: str) -> None:
    """For JSON that nothing else could rebuild."""
    write_atomically(spare_of(file), text)
    write_atomically(file, text)


def text_or_spare(file: Path) -> str:
    text = stored_text(file)
    return text if is_json(text) or not is_json(spare := stored_text(spare_of(file))) else spare


def parsed[R: Record](text: str, kind: type[R], upgrade: Callable[[Any], Any] | None = None) -> R:
    """`upgrade` turns the JSON of any earlier format into today's. Raises a ValueError that names the damage."""
    try:
        return kind.model_validate(upgrade(json.loads(text))) if upgrade else kind.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc'])) or 'whole file'}: {problem['msg']}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(describe(error)) from None


def read_record[R: Record](file: Path, kind: type[R], upgrade: Callable[[Any], Any] | None = None) -> R | None:
    """One that can be done without, and so is None if it is damaged."""
    with suppress(ValueError):
        return parsed(stored_text(file), kind, upgrade)
    return None

"""Records to and from files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sweep.base.errors import InputError, describe
from sweep.base.files import retry_while_locked, write_atomically
from sweep.base.record import Record


def stored_text(file: Path) -> str:
    try:
        return retry_while_locked(lambda: file.read_text(encoding="utf-8", errors="replace"))
    except (FileNotFoundError, NotADirectoryError):
        return ""


def write_record(file: Path, record: Record) -> None:
    write_atomically(file, record.model_dump_json(indent=1) + "\n")


def read_record[R: Record](file: Path, kind: type[R], upgrade: Callable[[Any], Any] | None = None) -> R | None:
    """`upgrade` turns the JSON of any earlier format into today's."""
    text = stored_text(file)
    if not text:
        return None
    try:
        return kind.model_validate(upgrade(json.loads(text))) if upgrade else kind.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc'])) or 'whole file'}: {problem['msg']}"
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = describe(error)
    raise InputError(f"{file} is damaged ({cause}). Remove it and run the sweep again.")

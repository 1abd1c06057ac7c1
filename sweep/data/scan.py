"""Each image's facts, found in parallel and remembered outside the dataset."""

import os
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep.base import machine
from sweep.base.errors import InputError, StorageError
from sweep.base.files import write_atomically

Stamp = tuple[int, int, int] | None
# SHA-256, width, height, the mean grey of a few cells, and why training would not see all that it holds, if so.
Facts = tuple[bytes, int, int, bytes, str]
OnProgress = Callable[[int, int], None]
CHUNK = 64


def stamp(file: str) -> Stamp:
    """Changes whenever the content does: unlike mtime, ctime cannot be set back."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def recall(file: Path) -> Any:
    """What `remember` stored, or None. A cache that cannot be read is no cache."""
    with suppress(Exception):
        return pickle.loads(file.read_bytes())
    return None


def remember(file: Path, value: object) -> None:
    with suppress(StorageError):
        write_atomically(file, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def scan_images(stamps: dict[str, Stamp], cache: Path, on_progress: OnProgress) -> dict[str, Facts | str]:
    """The facts of each file, or the reason why it cannot be read."""
    before: dict[str, tuple[Stamp, Facts]] = recall(cache) or {}
    found: dict[str, Facts | str] = {
        file: facts for file, (then, facts) in before.items() if then and stamps.get(file) == then
    }
    new = [file for file in stamps if file not in found]
    chunks = [new[start : start + CHUNK] for start in range(0, len(new), CHUNK)]
    with ThreadPoolExecutor(machine.cores()) as pool:  # decoding and hashing release the GIL
        for facts in pool.map(_inspect, chunks):
            found |= facts
            on_progress(len(found), len(stamps))
    if new:
        remember(cache, {file: (stamps[file], facts) for file, facts in found.items() if not isinstance(facts, str)})
    return found


def _inspect(files: list[str]) -> dict[str, Facts | str]:
    from sweep.data.inspection import inspect  # a known dataset opens without loading OpenCV

    found: dict[str, Facts | str] = {}
    for file in files:
        try:
            found[file] = inspect(file)
        except InputError as error:
            found[file] = str(error)
    return found

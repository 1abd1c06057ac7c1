"""Reading users' text files, and writing files so that a crash never leaves half of one."""

import hashlib
import json
import os
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from platformdirs import user_cache_path

from sweep.base.errors import InputError, StorageError

MB = 2**20
SHARING_RETRIES = 100 if os.name == "nt" else 0


def retry_while_locked[T](action: Callable[[], T]) -> T:
    """Windows denies access for the moment in which one process reads a file and another replaces it."""
    for _ in range(SHARING_RETRIES):
        with suppress(PermissionError):
            return action()
        time.sleep(0.05)
    return action()


def read_bytes(path: Path | str, limit_mb: int) -> bytes:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit_mb * MB:
                raise InputError(f"{path}: larger than the limit of {limit_mb} MB for this kind of file")
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path | str, limit_mb: int) -> str:
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: Path | str, limit_mb: int, **options: Any) -> Any:
    try:
        return json.loads(read_text(path, limit_mb), **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON at column {error.colno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: its JSON is nested too deeply, or holds a number of thousands of digits") from None


def read_xml(path: Path | str, limit_mb: int) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path, limit_mb))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not readable as UTF-8 XML: {error}") from None


def is_whole_zip(path: Path) -> bool:
    """Weights are such archives."""
    with suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False


def write_atomically(
    path: Path, content: bytes | memoryview | str, *, keep_old_as: Path | None = None, sync: bool = True
) -> None:
    """Write aside, sync and rename, so that readers see the old content or the new."""
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(aside, "wb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if keep_old_as and path.exists():
            retry_while_locked(lambda: os.replace(path, keep_old_as))
        retry_while_locked(lambda: os.replace(aside, path))
    except OSError as error:
        if os.path.exists(aside):
            aside.unlink()
        raise StorageError(
            f"cannot write {path}: {error.strerror}. Nothing saved earlier is harmed: "
            "make room or mend the cause, then run the same command again."
        ) from None


def remove_half_written(folder: Path, name: str = "*") -> None:
    """Delete what a killed `write_atomically` left. The caller holds the folder's lock."""
    for file in folder.glob(f".{name}.*.tmp"):
        file.unlink()


def digest(value: object) -> str:
    """SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def cache_dir() -> Path:
    return Path(os.environ.get("CA_SWEEP_CACHE") or user_cache_path("ca-sweep")).absolute()

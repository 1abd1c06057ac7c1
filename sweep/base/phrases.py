"""Pieces of text that many messages share."""

import difflib
import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path


def suggest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def first_few(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (", ..." if len(items) > most else "")


def counted(items: Sequence[str]) -> str:
    return f"{len(items):,} ({first_few(items, 10)})"


def quoted(path: Path) -> str:
    """As one word of a command that the user may copy. Windows' cmd knows no single quotes."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))


def either(values: Iterable[object], word: str = "or") -> str:
    """Each once: `a, b or c`."""
    *first, last = dict.fromkeys(map(str, values))
    return f"{', '.join(first)} {word} {last}" if first else last

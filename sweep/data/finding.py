"""Finding a dataset's files, and the image that an annotation means."""

import operator
import os
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from sweep.base.files import read_text
from sweep.data.listing import Entry
from sweep.data.rules import IMAGE_SUFFIXES, Rules
from sweep.store.sweep_folder import SweepStore

MAX_LIST_MB = 512
HEAD_BYTES = 2**16


def walk(folder: Path | str, suffixes: tuple[str, ...]) -> list[str]:
    """Files below a folder, through links, without hidden ones, what macOS adds to an archive, or a sweep's own."""
    found: list[str] = []
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or SweepStore(Path(parent)).exists:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        prefix = os.path.join(parent, "")
        found += [prefix + name for name in files if name[0] != "." and name.lower().endswith(suffixes)]
    return sorted(found)


def inside(folder: Path) -> list[Path]:
    """Its own files and folders, without hidden ones. A file has none."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if path.name[0] != "." and path.name != "__MACOSX")


def head(file: Path | str) -> bytes:
    """Enough of a file to tell its format."""
    with suppress(OSError), open(file, "rb") as stream:
        return stream.read(HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    return b""


def by_split_folder(root: Path, files: Iterable[str], rules: Rules) -> dict[str, list[str]]:
    """Each file in the split that one of its folders names, or else in train."""
    splits: dict[str, list[str]] = {}
    named: dict[str, str] = {}
    for file in files:
        if (folder := os.path.dirname(file)) not in named:
            named[folder] = rules.split_named_by(Path(folder).relative_to(root).parts) or "train"
        splits.setdefault(named[folder], []).append(file)
    return splits


def read_list(file: Path, limit_mb: int = MAX_LIST_MB) -> list[str]:
    """A text file with one image or class on each line."""
    return [*filter(None, map(str.strip, read_text(file, limit_mb).splitlines()))]


def without_suffix(name: str) -> str:
    """Of an image, whose stem may hold a dot."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def loosely(stem: str) -> str:
    """What stays of a file's name through a URL, another file system, and a tool that writes `a.jpg.txt`."""
    return without_suffix(unicodedata.normalize("NFC", unquote(stem)).casefold())


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts two paths begin with in common."""
    return len(list(takewhile(bool, map(operator.eq, first, second))))


class ImageFinder:
    """Finds the image that an annotation means, although its tool wrote a bare name or another machine's path."""

    def __init__(self, root: Path, rules: Rules) -> None:
        self.root, self._rules = root, rules
        self.files = walk(root, rules.image_suffixes)
        self._by_stem: dict[str, list[str]] = {}
        for file in self.files:
            self._by_stem.setdefault(without_suffix(os.path.basename(file)), []).append(file)

    @cached_property
    def _by_loose_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for stem, files in () if self._rules.is_first_reading else self._by_stem.items():
            found.setdefault(loosely(stem), []).extend(files)
        return found

    def find(self, stated: str, label_file: str, split: str | None) -> list[str]:
        """The best matches: exactly one, unless the image is missing or ambiguous."""
        parts = stated.replace("\\", "/").split("/")
        stem = without_suffix(parts[-1])
        candidates = self._by_stem.get(stem) or self._by_loose_stem.get(loosely(stem), [])
        if len(candidates) < 2:
            return candidates

        def closeness(file: str) -> tuple[int, bool, int]:
            own = Path(file).relative_to(self.root).parts
            return (
                _shared(own[::-1], parts[::-1]),
                split is not None and self._rules.split_named_by(own[-2::-1]) == split,
                _shared(Path(file).parts, Path(label_file).parts),
            )

        best = max(map(closeness, candidates))
        return [file for file in candidates if closeness(file) == best]

    def entry(self, stated: str, label_file: str, split: str | None) -> Entry:
        matches = self.find(stated, label_file, split)
        if len(matches) == 1:
            return Entry(matches[0], label_file)
        cause = f"could be {' or '.join(matches[:2])}" if matches else f"is not under {self.root}"
        return Entry(stated, label_file, problems=(f"{label_file}: the image {stated} {cause}",))

    def entry_of(self, label_file: str, stated: object, split: str) -> Entry:
        """For a file that labels one image. Files get renamed in pairs, and the name inside then goes stale."""
        stem = Path(label_file).stem
        return self.entry(
            stem if self.find(stem, label_file, split) else str(stated or stem).strip(), label_file, split
        )

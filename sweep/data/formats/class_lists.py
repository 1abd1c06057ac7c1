"""Files that list classes, and the numbering of classes that labels give by name."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.phrases import first_few
from sweep.data.finding import read_list
from sweep.data.listing import Listing, class_name

CLASSES_FILE = "classes.txt"
CLASS_LISTS = (CLASSES_FILE, "classes.names", "obj.names", "_darknet.labels")
MAX_MB = 16


def class_list(file: Path) -> list[str]:
    return read_list(file, MAX_MB)


def agreed(files: Sequence[Path]) -> list[str]:
    """The longest list. A tool appends each new class, so the others may end sooner."""
    lists = {tuple(class_list(file)): file for file in files}
    for (first, one), (second, other) in combinations(lists.items(), 2):
        for number, (mine, theirs) in enumerate(zip(first, second, strict=False)):
            if class_name(mine) != class_name(theirs):
                raise _disagreement(number, mine, one, theirs, other)
    return [*max(lists, key=len)]


def check_order(names: Sequence[str], source: Path, files: Iterable[Path]) -> None:
    """`source` may rename the classes. The same name under another number means that labels could be swapped."""
    for file in files:
        for number, (mine, theirs) in enumerate(zip(names, listed := class_list(file), strict=False)):
            if mine != theirs and (theirs in names or mine in listed):
                raise _disagreement(number, mine, source, theirs, file)


def _disagreement(number: int, mine: str, one: Path, theirs: str, other: Path) -> InputError:
    return InputError(
        f"class {number} is {mine} in {one}, but {theirs} in {other}. If one of them is stale, delete it. If labels "
        "were made with each, renumber those of one, so that a number means the same everywhere."
    )


class NamedClasses:
    """A class gets a number as it is met, and its final one once all are known."""

    def __init__(self) -> None:
        self._met: dict[str, int] = {}

    def number(self, name: object) -> int:
        if not (name := class_name("" if name is None else name)):
            raise ValueError("it has no class name")
        return self._met.setdefault(name, len(self._met))

    def listed_in(self, file: Path) -> list[str]:
        """The order of this file if it is there, and otherwise that of the names."""
        if not file.is_file():
            return sorted(self._met)
        names = list(dict.fromkeys(map(class_name, class_list(file))))
        if missing := sorted(self._met.keys() - set(names)):
            raise InputError(f"{file}: the labels also use {first_few(missing, 10)}. Add each, on a line of its own.")
        return names

    def after(self, declared: Iterable[str]) -> list[str]:
        return list(dict.fromkeys([*map(class_name, declared), *sorted(self._met)]))

    def renumbered(self, listing: Listing) -> Listing:
        rank = {self._met[name]: index for index, name in enumerate(listing.names) if name in self._met}
        for entry in listing.entries:
            entry.rows = [(rank[int(row[0])], *row[1:]) for row in entry.rows]
        return listing

"""A report's parts. They hold plain text, and each output format escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweep.stats.differences import Estimate

MISSING, TICK = "n/a", "✓"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)  # the others hold numbers, and align right
    bold: frozenset[tuple[int, int]] = frozenset()  # rows and columns
    note: str = ""

    def cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """Escaped, and put into the pattern `bold` where they are so."""
        return [
            [
                bold.format(escape(cell)) if (row, column) in self.bold else escape(cell)
                for column, cell in enumerate(cells)
            ]
            for row, cells in enumerate(self.rows)
        ]


@dataclass(frozen=True)
class Picture:
    file: str
    caption: str


Block = str | Heading | Bullets | Command | Table | Picture


def number(value: float | None, form: str) -> str:
    return MISSING if value is None else format(value, form)


def points(fraction: float | None, form: str = ".2f") -> str:
    return number(None if fraction is None else 100 * fraction, form)


def mean_and_std(mean: float | None, std: float | None) -> str:
    return points(mean) + ("" if std is None else f" ± {points(std)}")


def with_interval(difference: Estimate | None) -> str:
    if difference is None:
        return MISSING
    interval = difference.interval()
    ends = f" [{points(interval[0], '+z.2f')}, {points(interval[1], '+z.2f')}]" if interval else ""
    return points(difference.value, "+z.2f") + ends

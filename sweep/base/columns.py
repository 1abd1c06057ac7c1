"""A table as plain lines."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len


def columns(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int]) -> list[str]:
    """Aligned lines at their full width. rich's Table cuts or folds a number to fit, which is easily misread."""
    table = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        pairs = enumerate(zip(cells, gaps, strict=True))
        return "  ".join(cell + gap if column in text_columns else gap + cell for column, (cell, gap) in pairs).rstrip()

    return [line(header), line(["-" * width for width in widths]), *map(line, table[1:])]

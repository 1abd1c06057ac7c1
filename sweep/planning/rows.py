"""The rows of the table with ticks: which of a config's changes each one has."""

from itertools import combinations

from sweep.base.errors import InputError
from sweep.base.phrases import suggest
from sweep.config.schema import ROW_PATTERNS, Config


def rows_of(config: Config) -> list[tuple[str, ...]]:
    """Without the baseline's. Within a row, the changes stand in the config's order."""
    names = tuple(config.changes)
    rows = [row for text in config.rows for row in _rows_for(text, names)]
    return [row for row in dict.fromkeys(rows) if row]


def _rows_for(text: str, names: tuple[str, ...]) -> list[tuple[str, ...]]:
    match text.lower():
        case "all":
            return [row for count in range(len(names) + 1) for row in combinations(names, count)]
        case "single":
            return [(name,) for name in names]
        case "cumulative":
            return [names[: count + 1] for count in range(len(names))]
        case "leave-one-out":
            return [*(tuple(name for name in names if name != left_out) for left_out in names), names]
        case "baseline":
            return []
    parts = [part.strip() for part in text.split("+") if part.strip()]
    for part in parts:
        if part not in names:
            raise InputError(
                f"rows: {part} is no change.{suggest(part, [*names, *ROW_PATTERNS])} "
                f"Join any of {', '.join(names)} with +, or write {', '.join(ROW_PATTERNS)}."
            )
    return [tuple(name for name in names if name in parts)]

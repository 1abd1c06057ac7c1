"""Rows as CSV."""

from typing import Any

import pandas as pd


def to_csv(rows: list[dict[str, Any]]) -> str:
    frame = pd.DataFrame([{key: _cell(value) for key, value in row.items()} for row in rows], dtype=object)
    return frame.to_csv(index=False, lineterminator="\n")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.12g}")  # the last digits of a least-squares fit differ between machines
    # A spreadsheet would run text that begins like a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

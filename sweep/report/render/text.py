"""A report's parts as plain text."""

from collections.abc import Sequence

from sweep.base.columns import columns
from sweep.report.document import Block, Bullets, Command, Table


def to_text(blocks: Sequence[Block]) -> str:
    return "\n".join(map(_render, blocks)).strip("\n")


def _render(block: Block) -> str:
    match block:
        case Table(caption, header, rows, text_columns):
            return "\n".join(["", caption, *columns(header, rows, text_columns)])
        case Command(text):
            return f"  {text}"
        case Bullets(items):
            return "\n".join(["", *items])
    return f"\n{block}"

"""A report's parts as Markdown."""

import re
from collections.abc import Sequence

from sweep.report.document import Block, Bullets, Command, Heading, Picture, Table

# An underscore inside a word, and brackets that no link follows, mean nothing in Markdown.
_MARKUP = re.compile(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+-](?= )")


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def to_markdown(title: str, blocks: Sequence[Block]) -> str:
    return "\n\n".join([f"# {escape(title)}", *map(_render, blocks)]) + "\n"


def _render(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {escape(text)}"
        case Bullets(items):
            return "\n".join(f"- {escape(item)}" for item in items)
        case Command(text):
            return f"    {text}"
        case Picture(file, caption):
            return f"![{escape(caption)}]({file})\n\n*{escape(caption)}*"
        case Table(caption, header, _, text_columns, _, note):
            rule = [":--" if column in text_columns else "--:" for column in range(len(header))]
            lines = [[*map(escape, header)], rule, *block.cells(escape, "**{}**")]
            body = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
            return "\n\n".join([f"**{escape(caption)}**", body, *([escape(note)] if note else [])])
    return escape(block)

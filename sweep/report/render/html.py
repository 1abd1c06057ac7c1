"""A report's parts as one HTML file, which needs no other file, script or network."""

import base64
from collections.abc import Callable, Sequence
from html import escape

from sweep.report.document import Block, Bullets, Command, Heading, Picture, Table

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 84rem; margin: 0 auto;
  padding: 0 1rem 3rem; overflow-wrap: break-word }
p, li, figcaption { max-width: 50rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
figure { margin: 1.5rem 0 }
figcaption, .note { font-size: .875rem; color: #444; margin: .3rem 0 }
.title { font-weight: 600; color: inherit }
.wide, pre { overflow-x: auto }
pre { background: #f4f4f4; padding: .6rem }
table { border-collapse: collapse; border-block: 2px solid; font-size: .8rem; font-variant-numeric: tabular-nums }
th { border-bottom: 1px solid }
th, td { padding: .2rem .4rem; white-space: nowrap; text-align: right }
.text { text-align: left }
tbody tr:nth-child(even) { background: #f6f6f6 }
img { max-width: 100%; height: auto }
"""
PIXELS_SHOWN = 0.5  # of a figure's own, which are at 300 to the inch


def to_html(title: str, blocks: Sequence[Block], read: Callable[[str], bytes]) -> str:
    """`read` gives a picture's PNG."""
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; """
        """style-src 'unsafe-inline'">""",
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
    ]
    body = [f"<h1>{escape(title)}</h1>", *(_render(block, read) for block in blocks)]
    return "\n".join(
        ["<!doctype html>", '<html lang="en">', "<head>", *head, "</head><body>", *body, "</body></html>\n"]
    )


def as_address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _render(block: Block, read: Callable[[str], bytes]) -> str:
    match block:
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
        case Command(text):
            return f"<pre>{escape(text)}</pre>"
        case Picture(file, caption):
            png = read(file)
            width = round(PIXELS_SHOWN * int.from_bytes(png[16:20]))
            image = f'<img src="{as_address(png)}" width="{width}" alt="{escape(caption)}">'
            return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"
        case Table():
            return _table(block)
    return f"<p>{escape(block)}</p>"


def _table(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        kinds = (' class="text"' if column in table.text_columns else "" for column in range(len(cells)))
        return f"<tr>{''.join(f'<{tag}{kind}>{cell}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))}</tr>"

    header = line("th", [*map(escape, table.header)])
    rows = "\n".join(line("td", cells) for cells in table.cells(escape, "<b>{}</b>"))
    return (
        f'<figure><figcaption class="title">{escape(table.caption)}</figcaption>\n'
        f'<div class="wide"><table><thead>{header}</thead><tbody>\n{rows}\n</tbody></table></div>'
        + (f'<p class="note">{escape(table.note)}</p>' if table.note else "")
        + "</figure>"
    )

"""A report's tables in booktabs style, as a document that compiles alone and from which they can be copied."""

import re
from collections.abc import Iterator, Sequence

from sweep.report.document import TICK, Table

MAX_FLOAT_ROWS = 45
TABLES_A_PAGE = 4
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after a row's end, these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "×": r"$\times$", "Δ": r"$\Delta$"}
    | {TICK: r"$\checkmark$"}
)


def escape(text: str) -> str:
    text = " ".join(text.split()).translate(_ESCAPES)
    return re.sub(r"(?<![\w-])-(?=\d+\.)", "$-$", text).replace("--", "-{}-")


def to_latex(tables: Sequence[Table]) -> str:
    floats = enumerate((text for table in tables for text in _floats(table)), 1)
    body = "".join(text + ("" if number % TABLES_A_PAGE else "\\clearpage\n") for number, text in floats)
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=15mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        *([r"\usepackage{amssymb}"] if "checkmark" in body else []),
        *_for_other_scripts(body),
    ]
    return "\n".join([*preamble, r"\begin{document}", "", body or "No run has finished.", r"\end{document}", ""])


def _for_other_scripts(body: str) -> list[str]:
    """XeLaTeX sets any script, given a font. pdfLaTeX prints the code point of what it does not know."""
    others = sorted({character for character in body if not character.isascii()})
    if not others:
        return []
    return [
        r"\usepackage{iftex}",
        r"\ifPDFTeX",
        r"\usepackage[T1]{fontenc}",
        *(
            rf"\ifcsname u8:\detokenize{{{character}}}\endcsname\else"
            rf"\DeclareUnicodeCharacter{{{ord(character):04X}}}{{U+{ord(character):04X}}}\fi"
            for character in others
        ),
        r"\else",
        r"\IfFileExists{ctex.sty}{\usepackage[scheme=plain]{ctex}}{}",
        r"\fi",
    ]


def _floats(table: Table) -> Iterator[str]:
    """One for each page that it takes. It spans both columns of a paper, and shrinks if it is wider than those."""
    columns = "".join("l" if column in table.text_columns else "r" for column in range(len(table.header)))
    lines = [[*map(escape, table.header)], *table.cells(escape, r"\textbf{{{}}}")]
    header, *rows = (" & ".join(cells) + r" \\" for cells in lines)
    note = [rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {escape(table.note)}}}"] if table.note else []
    for start in range(0, len(rows), MAX_FLOAT_ROWS):
        yield "\n".join(
            [
                r"\begin{table*}[htbp]",
                r"\centering\small\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{escape(table.caption)}{', continued' if start else ''}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}",
                *(r"\toprule", header, r"\midrule", *rows[start : start + MAX_FLOAT_ROWS], r"\bottomrule"),
                *(r"\end{tabular}}", *note, r"\end{table*}", "", ""),
            ]
        )

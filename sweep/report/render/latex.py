"""A report's tables in booktabs style, as a document that compiles alone and from which they can be copied."""

import re
from collections.abc import Sequence

from sweep.report.document import TICK, Table

MAX_FLOAT_ROWS = 35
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
    body = "".join(
        _render(table) + ("" if number % TABLES_A_PAGE else "\\clearpage\n") for number, table in enumerate(tables, 1)
    )
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,landscape,margin=15mm]{geometry}",
        r"\usepackage{booktabs,longtable}",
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


def _render(table: Table) -> str:
    columns = "".join("l" if column in table.text_columns else "r" for column in range(len(table.header)))
    header, *rows = (" & ".join(map(escape, cells)) + r" \\" for cells in (table.header, *table.rows))
    caption = rf"\caption{{{escape(table.caption)}}}"
    if len(rows) > MAX_FLOAT_ROWS:
        start = [rf"\begin{{longtable}}{{{columns}}}", caption + r" \\", r"\toprule", header, r"\midrule", r"\endhead"]
        end = [r"\end{longtable}"]
    else:
        start = [r"\begin{table}[htbp]", r"\centering\small", caption, rf"\begin{{tabular}}{{{columns}}}"]
        start, end = [*start, r"\toprule", header, r"\midrule"], [r"\end{tabular}", r"\end{table}"]
    return "\n".join([*start, *rows, r"\bottomrule", *end, "", ""])

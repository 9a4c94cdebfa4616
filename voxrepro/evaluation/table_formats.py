"""Tables as Markdown, LaTeX or CSV, in which a cell's text is never interpreted as markup or as a formula."""

import csv
import io
import re
from collections.abc import Sequence

type Table = Sequence[Sequence[str]]  # the header, then the rows

_NUMERIC_CELL = re.compile(r"[-+]?\d[-+\d.e ±()to]*|")
_LATEX_REPLACEMENTS = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a line break, it would start an optional argument
        "±": r"$\pm$",
    }
)


class Code(str):
    """A cell that is shown verbatim. GitHub makes no link, mention or formula of it."""


class Bold(str):
    """An emphasized cell."""


def format_markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(map(escape_markdown, row))} |" for row in table)
    rule = "|".join("--:" if is_numeric else "---" for is_numeric in _find_numeric_columns(table))
    return "\n".join([header, f"|{rule}|", *rows])


def format_latex(table: Table) -> str:
    """Return a tabular environment, with the rules of the booktabs package."""
    header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in table)
    columns = "".join("r" if is_numeric else "l" for is_numeric in _find_numeric_columns(table))
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    )


def format_csv(table: Sequence[Sequence[object]]) -> str:
    """Return CSV. A string that a spreadsheet would evaluate gets a leading apostrophe, and a number does not."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-+=@]", cell) else cell for cell in row]
        for row in table
    )
    return buffer.getvalue().removesuffix("\n")


def _find_numeric_columns(table: Table) -> list[bool]:
    return [all(map(_NUMERIC_CELL.fullmatch, column[1:])) for column in zip(*table, strict=True)]


def _replace_control_characters(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def escape_markdown(cell: str) -> str:
    text = _replace_control_characters(cell)
    if isinstance(cell, Code) and text:
        fence = "`" * (1 + max(map(len, re.findall("`*", text))))
        padding = " " if "`" in text else ""
        return fence + padding + text.replace("|", r"\|") + padding + fence
    text = re.sub(r"[\\`*_\[\]<>|&$~#@]", r"\\\g<0>", text)
    return f"**{text}**" if isinstance(cell, Bold) else text


def _escape_latex(cell: str) -> str:
    text = _replace_control_characters(cell).translate(_LATEX_REPLACEMENTS)
    text = re.sub(r"(?<![^\s(])-(?=\d)", "$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text

"""A cell's text stays text in each table format."""

import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from voxrepro.evaluation.table_formats import Code, format_csv, format_latex, format_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(st.text("a|`\\*_[]()<>&;!~#$", min_size=1, max_size=10), st.sampled_from([str, Code]))
def test_markdown_cell_parses_as_its_literal_text(text, cell_type):
    tokens = PARSER.parse(format_markdown([["A", "B"], [cell_type(text), "last\ncell"]]))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {token.type for token in cells[2]} == {"code_inline" if cell_type is Code else "text"}
    assert ["".join(token.content for token in cell) for cell in cells] == ["A", "B", text, "last cell"]


def test_csv_disables_formulas_and_keeps_numbers():
    row = ["=1+1", " @SUM(A1)", "-x", "\t+1", 'a,"b"\n', -1.5]
    assert list(csv.reader(io.StringIO(format_csv([row])))) == [
        ["'=1+1", "' @SUM(A1)", "'-x", "'\t+1", 'a,"b"\n', "-1.5"]
    ]


def test_latex_escapes_commands_and_typesets_signs():
    lines = format_latex([["run", "score"], ["\\input{a_b}\n50% & $^^", "-1.00 ± 0.50"]]).splitlines()
    assert lines[0] == r"\begin{tabular}{lr}"
    assert lines[4] == (
        r"\textbackslash{}input\{a\_b\} 50\% \& \$\textasciicircum{}\textasciicircum{} & $-$1.00 $\pm$ 0.50 \\"
    )

"""Human-readable alignments of predictions with their references."""

from collections import Counter
from collections.abc import Iterable, Sequence

from voxrepro.scoring.task import AlignedPair, ScoringPair, Task

GAP_SYMBOL = "***"


def format_alignments(task: Task, pairs: Sequence[ScoringPair]) -> str:
    """Return each utterance's id, REF and HYP lines, with S, D or I under a substitution, deletion or insertion."""
    blocks = []
    for utterance, prediction in pairs:
        columns = [_format_column(*aligned_pair) for aligned_pair in task.align_tokens((utterance, prediction))]
        lines = [" ".join(cells).rstrip() for cells in zip(("REF:", "HYP:", "    "), *columns, strict=True)]
        blocks.append("\n".join([utterance.id, *filter(None, lines)]) + "\n")
    return "\n".join(blocks)


def count_errors(alignment: Iterable[AlignedPair]) -> Counter[AlignedPair]:
    """Return the count of each (reference, hypothesis) pair whose tokens differ."""
    return Counter((reference, hypothesis) for reference, hypothesis in alignment if reference != hypothesis)


def _format_column(reference: str | None, hypothesis: str | None) -> list[str]:
    cells = [reference or GAP_SYMBOL, hypothesis or GAP_SYMBOL, _get_edit_label(reference, hypothesis)]
    column_width = max(map(len, cells))
    return [cell.ljust(column_width) for cell in cells]


def _get_edit_label(reference: str | None, hypothesis: str | None) -> str:
    if reference is None:
        return "I"
    if hypothesis is None:
        return "D"
    return "" if reference == hypothesis else "S"

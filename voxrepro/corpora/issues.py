"""The problems that validation finds in a corpus."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

_MAX_LISTED_DETAILS = 200

RowLocator = Callable[[str], str]  # from an utterance's id to its source, such as "orders.csv, row 12"


class ValidationIssue(NamedTuple):
    """A problem with a corpus: a warning, or an error if `is_fatal`. `details` has a line for each affected item."""

    summary: str
    details: list[str]
    is_fatal: bool = False
    is_recipe_specific: bool = False  # fatal to the built-in recipes, so `check` fails, but not to every recipe

    def __str__(self) -> str:
        lines = [self.summary, *self.details[:_MAX_LISTED_DETAILS]]
        if len(self.details) > _MAX_LISTED_DETAILS:
            lines.append(f"and {len(self.details) - _MAX_LISTED_DETAILS} more")
        return "\n  ".join(lines)


def join_examples(values: Sequence[str], format_value: Callable[[str], str] = str, max_count: int = 5) -> str:
    """Return the first `max_count` values, and the number of the others."""
    examples = "; ".join(map(format_value, values[:max_count]))
    return examples if len(values) <= max_count else f"{examples}; and {len(values) - max_count:,} more"

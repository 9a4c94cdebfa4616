"""The main scores of a run, as a few lines for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from voxrepro.evaluation.metrics import UNUSABLE_COUNT_KEY


def format_summary(metrics: Mapping[str, Any], headline_metrics: Sequence[str], labels: Sequence[str] = ()) -> str:
    """Return a table with a row for validation, by which settings are chosen, then test, noise and each of `labels`."""
    suffixes = [("valid", "_valid"), ("test", ""), ("in noise", "_in_noise"), *((name, f"_{name}") for name in labels)]
    if any(key.endswith("_pretrained") for key in metrics):
        suffixes += [("valid, pretrained", "_pretrained_valid"), ("test, pretrained", "_pretrained")]
    name_width = max(len(name) for name, _ in suffixes)
    widths = {key: max(len(key), len("100.00")) for key in (*headline_metrics, "utterances")}
    lines = ["  ".join([" " * name_width, *(key.rjust(width) for key, width in widths.items())])]
    for name, suffix in suffixes:
        cells = [_format_value(metrics.get(key + suffix)).rjust(width) for key, width in widths.items()]
        if unusable_count := metrics.get(UNUSABLE_COUNT_KEY + suffix):
            cells.append(f"({unusable_count} unusable, scored as errors)")
        if any(map(str.strip, cells)):
            lines.append("  ".join([name.ljust(name_width), *cells]).rstrip())
    return "\n".join(lines)


def _format_value(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)

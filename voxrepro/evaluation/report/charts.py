"""The geometry of line charts over epochs, which page.html draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# The plot area, in the coordinates of the SVG viewBox in page.html.
_LEFT = 52
_RIGHT = 310
_TOP = 10
_BOTTOM = 170


@dataclass(frozen=True)
class Chart:
    """A line chart in SVG coordinates. Lines and ticks are keyed by their labels."""

    title: str
    lines: dict[str, list[tuple[float, float]]]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    marked_x: float  # of the vertical line at the marked epoch


def build_chart(title: str, series: Mapping[str, Sequence[float]], marked_epoch: int) -> Chart:
    """Return a chart whose y axis runs from 0 to the maximum, rounded up. Non-finite values are omitted."""
    epoch_count = max(map(len, series.values()))
    max_value = max((value for values in series.values() for value in values if math.isfinite(value)), default=0) or 1
    magnitude = 10.0 ** math.floor(math.log10(max_value))
    y_limit = math.ceil(max_value / magnitude) * magnitude

    def compute_x(epoch: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (epoch - 1) / max(epoch_count - 1, 1), 1)

    def compute_y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / y_limit, 1)

    def compute_points(values: Sequence[float]) -> list[tuple[float, float]]:
        return [
            (compute_x(epoch), compute_y(value)) for epoch, value in enumerate(values, start=1) if math.isfinite(value)
        ]

    return Chart(
        title,
        lines={name: compute_points(values) for name, values in series.items()},
        x_ticks={str(epoch): compute_x(epoch) for epoch in (1, (epoch_count + 1) // 2, epoch_count)},
        y_ticks={f"{value:g}": compute_y(value) for value in (0, y_limit / 2, y_limit)},
        marked_x=compute_x(marked_epoch),
    )

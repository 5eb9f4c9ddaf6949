"""Draws each workload's speed over its best peer's as an SVG bar chart."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.results import SuiteResult
from benchmarks.tables import timed_contestants

_WIDTH, _ROW = 760, 19
_LEFT, _RIGHT = 230, 60  # margins, for the names and for the figures
_STYLE = (
    "text{font:12px sans-serif;fill:#24292f}.suite{font-weight:bold}.name{text-anchor:end}"
    ".tick{text-anchor:middle;fill:#57606a}line{stroke:#d8dee4}.even{stroke:#24292f}"
    ".ahead{fill:#2a7ab0}.behind{fill:#c8553d}"
)


class _LogScale:
    """A ratio and its inverse make bars of the same length."""

    def __init__(self, ratios: Sequence[float]) -> None:
        self.low = min(-0.25, math.log2(min(ratios)))
        self.high = max(1.0, math.log2(max(ratios)))

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.low) / (self.high - self.low)
        return round(_LEFT + share * (_WIDTH - _LEFT - _RIGHT), 1)

    def ticks(self) -> list[float]:
        return [2.0**power for power in range(math.ceil(self.low), math.floor(self.high) + 1)]


def _rows(suites: Sequence[SuiteResult], scale: _LogScale) -> Iterator[str]:
    for suite in suites:
        yield f'<text x="10" class="suite">{suite.name}: {suite.geometric_mean:.2f}x</text>'
        for name, ratio in suite.speedups.items():
            start, end = sorted([scale.x(1), scale.x(ratio)])
            yield (
                f'<text x="{_LEFT - 8}" class="name">{escape(name)}</text>'
                f'<rect x="{start}" y="-11" width="{end - start:.1f}" height="13" '
                f'class="{"ahead" if ratio >= 1 else "behind"}"/>'
                f'<text x="{end + 5}">{ratio:.2f}x</text>'
            )


def draw_chart(suites: Sequence[SuiteResult]) -> str:
    scale = _LogScale([ratio for suite in suites for ratio in suite.speedups.values()])
    rows = list(_rows(suites, scale))
    peers = ", ".join(name for name in timed_contestants(*suites) if name != "braid")
    top = 3 * _ROW
    height = top + _ROW * len(rows)
    grid = [
        f'<line x1="{scale.x(tick)}" x2="{scale.x(tick)}" y1="{top - 12}" y2="{height - 8}" '
        f'class="{"even" if tick == 1 else ""}"/>'
        f'<text x="{scale.x(tick)}" y="{top - 17}" class="tick">{tick:g}x</text>'
        for tick in scale.ticks()
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}"><style>{_STYLE}</style>',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="10" y="18" class="suite">Braid\'s speed over the best of: {peers}</text>',
            *grid,
            *(
                f'<g transform="translate(0 {top + _ROW * i})">{row}</g>'
                for i, row in enumerate(rows)
            ),
            "</svg>\n",
        ]
    )

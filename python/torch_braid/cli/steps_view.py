"""The part of the page that draws every step, with the data between them.

Steps run down the page, one a row, as commits do in a history. Each result keeps a lane until its
last reader, so a residual connection is a line beside the steps that it skips.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from torch_braid.cli.dataflow import Step, dataflow
from torch_braid.formatting import format_seconds
from torch_braid.report import Report

_ROW, _LANE = 26, 14  # pixels; page.css has the same row height
_COLOURS = 4  # that page.css gives to groups in turn
_LONGEST_LINE = 240


def _assign_lanes(steps: Sequence[Step]) -> list[int]:
    last_reader = {source: index for index, step in enumerate(steps) for source in step.sources}
    busy_until: list[int] = []
    lanes = []
    for index in range(len(steps)):
        lane = next((lane for lane, end in enumerate(busy_until) if end <= index), len(busy_until))
        busy_until[lane : lane + 1] = [last_reader.get(index, index)]
        lanes.append(lane)
    return lanes


def _style_of(step: Step) -> str:
    return f"group{step.kernel.group % _COLOURS}" if step.kernel else step.role


def _drawing(steps: Sequence[Step]) -> str:
    lanes = _assign_lanes(steps)
    points = [(_LANE * (lane + 1), _ROW * row + _ROW // 2) for row, lane in enumerate(lanes)]
    edges, dots = [], []
    for step, (x, y) in zip(steps, points, strict=True):
        for from_x, from_y in (points[source] for source in sorted(step.sources)):
            edges.append(f'<path d="M{from_x} {from_y}V{y - _ROW // 2}Q{from_x} {y} {x} {y}"/>')
        dots.append(f'<circle class="{_style_of(step)}" cx="{x}" cy="{y}" r="4.5"/>')
    size = f'width="{_LANE * (max(lanes) + 2)}" height="{_ROW * len(steps)}"'
    return f"<svg {size}>{''.join(edges + dots)}</svg>"


def _kinds(step: Step) -> str:
    counts = Counter(node.kind().removeprefix("aten::") for node in step.nodes)
    return ", ".join(kind if count == 1 else f"{kind} ×{count}" for kind, count in counts.items())


def _row(index: int, step: Step, longest: float) -> str:
    tag = f"group {step.kernel.group}" if step.kernel else step.role
    work = step.title if step.reason else _kinds(step)
    time = format_seconds(step.seconds) if step.seconds else ""
    return (
        f'<a class="row {_style_of(step)}" href="#step{index}"><span class="tag">{tag}</span>'
        f"<b>{escape(step.layer or step.title)}</b><span>{escape(work)}</span>"
        f'<span class="time">{time}</span><i style="width:{step.seconds / longest:.0%}"></i></a>'
    )


def _details(index: int, step: Step) -> Iterator[str]:
    yield f'<aside id="step{index}"><a href="#closed">close</a><h2>{escape(step.title)}</h2>'
    yield from (f"<p>{escape(fact)}</p>" for fact in (step.layer, step.shapes, step.reason) if fact)
    if kernel := step.kernel:
        time = format_seconds(kernel.seconds)
        yield f"<p>Group {kernel.group}, launch {kernel.launch}, {time}.</p>"
        for verb, names in (("Reads", kernel.inputs), ("Writes", kernel.outputs)):
            yield f"<p>{verb} <code>{escape(', '.join(f'%{name}' for name in names))}</code></p>"
    for node in step.nodes:
        line = str(node).splitlines()[0].partition(", scope: ")[0]
        yield f"<pre>{escape(line[:_LONGEST_LINE])}</pre>"
    yield "</aside>"


def render_steps(report: Report) -> Iterator[str]:
    steps = dataflow(report)
    longest = max(step.seconds for step in steps) or 1
    yield f"<main>{_drawing(steps)}<div>"
    yield from (_row(index, step, longest) for index, step in enumerate(steps))
    yield "</div></main>"
    for index, step in enumerate(steps):
        yield from _details(index, step)

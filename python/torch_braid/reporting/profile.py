"""Where a call's time goes, by the model's own layers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from torch_braid.formatting import format_shape, format_source
from torch_braid.report import Kernel, Report, Unfused
from torch_braid.reporting.limits import limit_of

_LARGEST_PART = 0.6  # of the time; a larger one is broken down into its submodules
_MOST_PARTS = 7
_INDEX = re.compile(r"\b\d+\b")
_INDEX_OF_A_BLOCK = re.compile(r"\b\d+(?=\.\D)")


@dataclass(frozen=True)
class Row:
    """The work of one layer, or of `count` that differ only in an index, which is then a `*`."""

    layer: str
    work: str
    runs_in: str  # "kernel", "PyTorch" or "Python"
    shapes: str
    seconds: float
    count: int = 1
    least_seconds: float = 0  # that the machine allows a kernel
    bound: str = ""  # as in `Limit`
    weights: str = ""  # as in `Kernel`
    reason: str = ""  # why it is no kernel
    source: str = ""

    @property
    def share_of_limit(self) -> float | None:
        return _share_of_limit([self])


@dataclass(frozen=True)
class Profile:
    """`rows` and `parts`, which are the model's main submodules, have the slowest first."""

    seconds: float
    threads: int
    rows: list[Row]
    parts: dict[str, float]

    def share_of(self, rows: Iterable[Row]) -> float:
        return sum(row.seconds for row in rows) / self.seconds

    @property
    def shares(self) -> dict[str, float]:
        """Of the time, by where it runs. The rest lies between the kernels and the ops."""
        places = ("kernel", "PyTorch", "Python")
        shares = {x: self.share_of(row for row in self.rows if row.runs_in == x) for x in places}
        return shares | {"between": max(1 - sum(shares.values()), 0)}

    @property
    def share_of_limit(self) -> float | None:
        return _share_of_limit(self.rows)


def profile_of(report: Report) -> Profile:
    weight_bytes = sum(kernel.weight_bytes / kernel.calls for kernel in report.kernels)
    rows = [_kernel_row(kernel, weight_bytes, report.threads) for kernel in report.kernels]
    rows += [_unfused_row(entry) for entry in report.unfused if entry.seconds > 0]
    seconds = max(report.seconds, sum(row.seconds for row in rows), 1e-9)
    folded = sorted(_fold(rows), key=lambda row: -row.seconds)
    return Profile(seconds, report.threads, folded, _main_parts(rows, seconds))


def layer_label(layers: Sequence[str]) -> str:
    """Siblings that share a kernel are written as `attention.{query,key}`."""
    if len({tuple(_INDEX_OF_A_BLOCK.findall(layer)) for layer in layers}) > 1:
        layers = [_INDEX_OF_A_BLOCK.sub("*", layer) for layer in layers]
    if len(set(layers)) <= 1:
        return "".join(layers[:1])
    parent = os.path.commonprefix([layer.split(".")[:-1] for layer in layers])
    names = dict.fromkeys(layer.split(".", len(parent))[-1] for layer in layers)
    return ".".join([*parent, f"{{{','.join(names)}}}"])


def shapes_label(operand: Sequence[int], results: Sequence[Sequence[int]]) -> str:
    made = ", ".join(dict.fromkeys(format_shape(shape) for shape in results if shape))
    return " -> ".join(dict.fromkeys(filter(None, [format_shape(operand), made])))


def _share_of_limit(rows: Sequence[Row]) -> float | None:
    """The limits are measured, and so may be a little too low."""
    seconds = sum(row.seconds for row in rows if row.runs_in == "kernel")
    return min(sum(row.least_seconds for row in rows) / seconds, 1) if seconds else None


def _kernel_row(kernel: Kernel, model_weight_bytes: float, threads: int) -> Row:
    limit = limit_of(kernel, model_weight_bytes, threads)
    return Row(
        layer_label(kernel.layers),
        kernel.name,
        "kernel",
        shapes_label(kernel.input_shape, kernel.output_shapes),
        kernel.seconds,
        least_seconds=limit.seconds,
        bound=limit.bound,
        weights=kernel.weights,
    )


def _unfused_row(entry: Unfused) -> Row:
    is_python = entry.node is None
    return Row(
        entry.layer,
        entry.kind.partition(" ")[0] if is_python else entry.work,
        "Python" if is_python else "PyTorch",
        shapes_label(entry.input_shape, [entry.output_shape]),
        entry.seconds,
        reason=entry.reason,
        source=format_source(entry.source),
    )


def _fold(rows: Iterable[Row]) -> Iterator[Row]:
    alike: dict[Row, list[Row]] = defaultdict(list)
    for row in rows:
        alike[replace(row, layer=_INDEX.sub("*", row.layer), seconds=0, least_seconds=0)].append(
            row
        )
    for pattern, members in alike.items():
        columns = zip(*(_INDEX.findall(row.layer) for row in members), strict=True)
        indices = [column[0] if len(set(column)) == 1 else "*" for column in columns]
        names = _INDEX.split(members[0].layer)
        yield replace(
            pattern,
            layer="".join(map(str.__add__, names, [*indices, ""])),
            count=len({row.layer for row in members}),
            seconds=sum(row.seconds for row in members),
            least_seconds=sum(row.least_seconds for row in members),
        )


def _main_parts(rows: Sequence[Row], seconds: float) -> dict[str, float]:
    times: dict[tuple[str, ...], float] = defaultdict(float)
    for row in rows:
        owner = _INDEX_OF_A_BLOCK.sub("*", row.layer).partition("{")[0]
        times[tuple(filter(None, owner.split(".")))] += row.seconds

    def break_down(paths: list[tuple[str, ...]], depth: int) -> Iterator[tuple[str, float]]:
        for part in dict.fromkeys(path[:depth] for path in paths):
            inside = [path for path in paths if path[:depth] == part]
            time = sum(times[path] for path in inside)
            if time > _LARGEST_PART * seconds and any(len(path) > depth for path in inside):
                yield from break_down(inside, depth + 1)
            else:
                yield ".".join(part), time

    return dict(sorted(break_down(list(times), 1), key=lambda part: -part[1])[:_MOST_PARTS])

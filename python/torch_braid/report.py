"""What `explain` returns. Every node and value name belongs to `Report.graph`."""

from collections import Counter
from dataclasses import dataclass, field

import torch

from torch_braid.formatting import format_seconds, format_table

_MOST_LISTED = 6


@dataclass(frozen=True)
class Group:
    """`kinds` has an entry for each of its nodes, constants apart, in order."""

    kinds: list[str]
    nodes: list[torch._C.Node] = field(repr=False)


@dataclass(frozen=True)
class Kernel:
    """It reads `inputs`, writes `outputs`, and computes all or part of each of `nodes`.

    Kernels of one `group` and `launch` start together and share its time evenly. `seconds` covers
    all `calls`, of which a kernel in a loop has several.
    """

    name: str
    inputs: list[str]
    outputs: list[str]
    group: int
    launch: int
    calls: int
    seconds: float
    kinds: list[str]
    nodes: list[torch._C.Node] = field(repr=False)


@dataclass(frozen=True)
class Unfused:
    """A node left out of the groups or, if `group` is set, the reason that one fell back."""

    kind: str
    reason: str
    source: str
    group: int | None
    node: torch._C.Node | None = field(repr=False)  # None for a module that runs in Python


@dataclass(frozen=True)
class Plan:
    """What served a call of `group`. It also serves any other sizes within `free_sizes`.

    `cause` names the guard that the call failed in the plan before. It is empty for the first.
    """

    group: int
    free_sizes: list[str]
    cause: str


@dataclass(frozen=True)
class Layer:
    """The formats of a layer's weights and inputs, in a model that is not all floats.

    `error` is the norm of what lowering this layer alone changes in its result, over the norm of
    that result. It is None if the layer was not lowered, or its floats are gone.
    """

    name: str
    weights: str
    inputs: str
    error: float | None


@dataclass(frozen=True, repr=False)
class Report:
    """`graph` is the model's graph without its groups: inlined and, after `compile`, frozen."""

    graph: torch._C.Graph
    groups: list[Group]
    kernels: list[Kernel]
    unfused: list[Unfused]
    plans: list[Plan] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = (
            f"{_count(len(self.groups), 'group')}, {_count(len(self.kernels), 'kernel')}, "
            f"{len(self.unfused)} unfused"
        )
        tables = [
            (("group", "nodes", "kinds"), self._group_rows()),
            (("plan of group", "leaves free", "made because"), self._plan_rows()),
            (("kernel", "group", "launch", "time", "reads", "writes"), self._kernel_rows()),
            (("layer", "weights", "inputs", "error"), self._layer_rows()),
            (("unfused", "count", "reason", "source"), self._unfused_rows()),
        ]
        texts = [format_table([head, *rows], align=str.ljust) for head, rows in tables if rows]
        return "\n\n".join([counts, *texts])

    def _group_rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = []
        for number, group in enumerate(self.groups):
            common = Counter(group.kinds).most_common()
            kinds = [kind if count == 1 else f"{kind} x{count}" for kind, count in common]
            rows.append((str(number), str(len(group.kinds)), _listing(kinds)))
        return rows

    def _plan_rows(self) -> list[tuple[str, ...]]:
        return [
            (
                str(plan.group),
                _listing(plan.free_sizes) or "nothing",
                plan.cause or "it is the first",
            )
            for plan in self.plans
        ]

    def _kernel_rows(self) -> list[tuple[str, ...]]:
        return [
            (
                kernel.name,
                str(kernel.group),
                str(kernel.launch),
                format_seconds(kernel.seconds),
                _listing([f"%{name}" for name in kernel.inputs]),
                _listing([f"%{name}" for name in kernel.outputs]),
            )
            for kernel in self.kernels
        ]

    def _layer_rows(self) -> list[tuple[str, ...]]:
        return [
            (x.name, x.weights, x.inputs, "" if x.error is None else f"{x.error:.2%}")
            for x in self.layers
        ]

    def _unfused_rows(self) -> list[tuple[str, ...]]:
        rows = Counter((entry.kind, _reason(entry), entry.source) for entry in self.unfused)
        return [
            (kind, str(count), reason, source) for (kind, reason, source), count in rows.items()
        ]


def _reason(entry: Unfused) -> str:
    return entry.reason if entry.group is None else f"group {entry.group} fell back: {entry.reason}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _listing(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")

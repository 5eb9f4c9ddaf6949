"""A report as the steps that run, kernels and unfused nodes, and the data between them."""

from dataclasses import dataclass, field

import torch

from torch_braid import torchscript
from torch_braid.report import Kernel, Report


@dataclass
class Step:
    title: str
    role: str  # "input", "kernel", "unfused" or "output"
    nodes: list[torch._C.Node]
    kernel: Kernel | None = None
    reason: str = ""
    sources: set[int] = field(default_factory=set)  # the earlier steps whose results it reads


def _latest_groups(report: Report) -> dict[torch._C.Node, int]:
    """For each node, its own group or else the last one that it waits for, or -1."""
    latest = {node: number for number, group in enumerate(report.groups) for node in group.nodes}
    for node in torchscript.all_nodes(report.graph):
        operands = (latest.get(value.node(), -1) for value in node.inputs())
        latest.setdefault(node, max(operands, default=-1))
    return latest


def _steps_in_order(report: Report) -> list[Step]:
    """Each group's kernels as they ran, and after them the unfused nodes that they make ready."""
    latest = _latest_groups(report)
    placed = [
        (kernel.group, Step(kernel.name, "kernel", kernel.nodes, kernel))
        for kernel in report.kernels
    ]
    for entry in sorted(report.unfused, key=lambda entry: entry.group is None):
        assert entry.node is not None  # the command explains graphs, never Python modules
        nodes = [entry.node] if entry.group is None else report.groups[entry.group].nodes
        title = entry.kind if entry.group is None else f"group {entry.group} fell back"
        reason = f"{entry.reason} ({entry.source})" if entry.source else entry.reason
        placed.append((latest[entry.node], Step(title, "unfused", nodes, reason=reason)))
    return [step for _, step in sorted(placed, key=lambda pair: pair[0])]


def dataflow(report: Report) -> list[Step]:
    """Nodes that no step computes, such as views and sizes, pass on what they read."""
    graph = report.graph
    inputs = [value for value in graph.inputs() if value.type().kind() != "ClassType"]
    steps = [Step(f"%{value.debugName()}", "input", []) for value in inputs]
    steps += [*_steps_in_order(report), Step("outputs", "output", [])]
    owners: dict[torch._C.Node, list[int]] = {}
    for index, step in enumerate(steps):
        for node in step.nodes:
            owners.setdefault(node, []).append(index)

    origins = {value.unique(): {index} for index, value in enumerate(inputs)}

    def origins_of(values: list[torch._C.Value]) -> set[int]:
        return set().union(*(origins.get(value.unique(), set()) for value in values))

    for node in torchscript.all_nodes(graph):
        sources = origins_of(list(node.inputs()))
        for index in owners.get(node, []):
            ready = {source for source in sources if source < index}
            steps[index].sources |= ready
            sources = sources - ready | {index}  # each kernel of one node feeds the next
        for value in node.outputs():
            carries_data = "Tensor" in value.type().annotation_str
            origins[value.unique()] = sources if carries_data else set()
    steps[-1].sources = origins_of(list(graph.outputs()))
    return steps

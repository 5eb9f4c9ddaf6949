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


def _steps_in_order(report: Report) -> list[Step]:
    places = {node: place for place, node in enumerate(torchscript.all_nodes(report.graph))}
    placed = []
    for kernel in report.kernels:
        placed.append(Step(kernel.name, "kernel", kernel.nodes, kernel))
    for entry in report.unfused:
        nodes = [entry.node] if entry.group is None else report.groups[entry.group].nodes
        title = entry.kind if entry.group is None else f"group {entry.group} fell back"
        placed.append(
            Step(title, "unfused", nodes, reason=f"{entry.reason} {entry.source}".strip())
        )
    return sorted(placed, key=lambda step: max(map(places.__getitem__, step.nodes), default=0))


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
            steps[index].sources |= {source for source in sources if source < index}
        if node in owners:
            sources = set(owners[node])
        for value in node.outputs():
            carries_data = "Tensor" in value.type().annotation_str
            origins[value.unique()] = sources if carries_data else set()
    steps[-1].sources = origins_of(list(graph.outputs()))
    return steps

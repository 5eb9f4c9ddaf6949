"""A report as the steps that run, kernels and unfused nodes, and the data between them."""

from dataclasses import dataclass, field

import torch

from torch_braid import torchscript
from torch_braid.formatting import format_source
from torch_braid.report import Kernel, Report, Unfused
from torch_braid.reporting.profile import layer_label, shapes_label

_LEAST_SHARE = 0.001  # of the time, for an unfused op to be a step


@dataclass
class Step:
    title: str
    role: str  # "input", "kernel", "unfused" or "output"
    nodes: list[torch._C.Node]
    kernel: Kernel | None = None
    reason: str = ""
    layer: str = ""
    shapes: str = ""
    seconds: float = 0
    sources: set[int] = field(default_factory=set)  # the earlier steps whose results it reads


def _latest_groups(report: Report) -> dict[torch._C.Node, int]:
    """For each node, its own group or else the last one that it waits for, or -1."""
    latest = {node: number for number, group in enumerate(report.groups) for node in group.nodes}
    for node in torchscript.all_nodes(report.graph):
        operands = (latest.get(value.node(), -1) for value in node.inputs())
        latest.setdefault(node, max(operands, default=-1))
    return latest


def _kernel_step(kernel: Kernel) -> Step:
    shapes = shapes_label(kernel.input_shape, kernel.output_shapes)
    layer = layer_label(kernel.layers)
    return Step(kernel.name, "kernel", kernel.nodes, kernel, "", layer, shapes, kernel.seconds)


def _unfused_step(entry: Unfused, nodes: list[torch._C.Node]) -> Step:
    reason = f"{entry.reason} ({format_source(entry.source)})" if entry.source else entry.reason
    shapes = shapes_label(entry.input_shape, [entry.output_shape])
    return Step(entry.work, "unfused", nodes, None, reason, entry.layer, shapes, entry.seconds)


def _steps_in_order(report: Report) -> list[Step]:
    """Each group's kernels as they ran, and after them the unfused ops that they make ready."""
    latest = _latest_groups(report)
    placed = [(kernel.group, _kernel_step(kernel)) for kernel in report.kernels]
    for entry in sorted(report.unfused, key=lambda entry: entry.group is None):
        assert entry.node is not None  # the command explains graphs, never Python modules
        if entry.group is not None and entry.is_whole_group:
            placed.append((entry.group, _unfused_step(entry, report.groups[entry.group].nodes)))
        elif entry.seconds > _LEAST_SHARE * report.seconds or entry.group is not None:
            placed.append((latest[entry.node], _unfused_step(entry, [entry.node])))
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

"""Turns a trace into graphs that raise where Python would have taken another path."""

import enum
from collections.abc import Container
from typing import Any

import torch
from torch._C import Graph, Value

from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.accelerating.trace import Trace
from torch_braid.tracing.graphs import insert_node
from torch_braid.tracing.saved_tensors import has_memory

_METADATA_OPS = {f"aten::{name}" for name in ("size", "numel", "dim", "stride", "is_contiguous")}
_TESTS = {f"aten::{name}" for name in ("eq", "ne", "all", "equal", "Bool", "Float", "Int")}


class _Source(enum.IntEnum):
    """The costliest thing that a value is computed from."""

    SIZES = enum.auto()
    ARGUMENTS = enum.auto()
    WEIGHTS = enum.auto()


class Stages:
    """`main` does the call's work, and tests the conditions that `screen` does not.

    A condition on sizes costs nothing, since it is decided when a plan is made. One on data is
    known only once its group has run. So those that need no weight, such as whether a mask hides
    anything, get a small graph of their own to run first. It takes the inputs at `screened`.
    """

    def __init__(self, trace: Trace, can_screen: bool) -> None:
        self.main: Any = trace.graph
        self.screen: Any = None
        self.screened: list[int] = []
        self._conditions = trace.conditions
        _keep_numbers_out_of_tensors(self.main)
        early = self._conditions_on_arguments(len(trace.captured)) if can_screen else set()
        settled, self.read_numbers = self._conditions_on_numbers(trace.captured)
        _embed(trace.captured, self.main)
        if early:
            self._make_screen(early)
        self._finish(self.main, set(range(len(self._conditions))) - early - settled)

    def _conditions_on_arguments(self, weights: int) -> set[int]:
        inputs = list(self.main.inputs())
        sources = dict.fromkeys(inputs, _Source.WEIGHTS)
        sources |= dict.fromkeys(inputs[: len(inputs) - weights], _Source.ARGUMENTS)
        for node in self.main.nodes():
            kind = node.kind()
            if kind == "prim::PythonOp":  # no pass would remove it from a second graph
                return set()
            is_on_sizes = kind in _METADATA_OPS or kind == "aten::len"
            operands = [] if is_on_sizes else [sources[value] for value in node.inputs()]
            sources |= dict.fromkeys(node.outputs(), max(operands, default=_Source.SIZES))
        tests = list(self.main.outputs())[: len(self._conditions)]
        return {place for place, holds in enumerate(tests) if sources[holds] is _Source.ARGUMENTS}

    def _conditions_on_numbers(
        self, captured: list[torch.Tensor]
    ) -> tuple[set[int], list[torch.Tensor]]:
        """Those on the model's tensors of one element, such as a quantised layer's scale, and those
        tensors. Watching them costs less than ending a group to test each."""
        inputs = list(self.main.inputs())
        weights = zip(inputs[len(inputs) - len(captured) :], captured, strict=True)
        reads = {value: [tensor] for value, tensor in weights if tensor.numel() == 1}
        for node in self.main.nodes():
            is_pure = node.kind() == "prim::Constant" or node.kind() in _TESTS
            if is_pure and all(value in reads for value in node.inputs()):
                reads[node.output()] = [t for value in node.inputs() for t in reads[value]]
        tests = list(self.main.outputs())[: len(self._conditions)]
        settled = {place for place, holds in enumerate(tests) if reads.get(holds)}
        return settled, [tensor for place in settled for tensor in reads[tests[place]]]

    def _make_screen(self, tested: set[int]) -> None:
        self.screen = screen = self.main.copy()
        while len(list(screen.outputs())) > len(self._conditions):
            screen.eraseOutput(len(self._conditions))
        self._finish(screen, tested)
        for place, value in reversed(list(enumerate(screen.inputs()))):
            if value.uses():
                self.screened.insert(0, place)
            else:
                screen.eraseInput(place)

    def _finish(self, graph: Any, tested: Container[int]) -> None:
        for place, condition in enumerate(self._conditions):
            if place in tested:
                _raise_unless(
                    graph, next(graph.outputs()), f"Python takes another path at {condition}"
                )
            graph.eraseOutput(0)
        graph.makeMultiOutputIntoTuple()
        torch._C._jit_pass_dce(graph)


def _keep_numbers_out_of_tensors(graph: Graph) -> None:
    """The tracer wraps each size in a tensor, and unwraps it for each op that takes it."""
    for wrap in graph.findAllNodes("prim::NumToTensor"):  # type: ignore[attr-defined]
        number = wrap.input()
        unwraps = {"aten::ScalarImplicit", f"aten::{str(number.type()).capitalize()}"}
        for use in wrap.output().uses():
            if use.user.kind() in unwraps:
                use.user.output().replaceAllUsesWith(number)


def _embed(tensors: list[torch.Tensor], graph: Any) -> None:
    """The last inputs become constants, which groups pack and watch for writes."""
    inputs = list(graph.inputs())
    first = next(graph.nodes(), graph.return_node())
    for tensor in reversed(tensors):
        value = inputs.pop()
        if value.uses():
            if not has_memory(tensor) or not tensor.is_cpu:
                raise Uncapturable("it uses a tensor that is not dense on the CPU")
            with graph.insert_point_guard(first):
                value.replaceAllUsesWith(graph.insertConstant(tensor.detach()))
        graph.eraseInput(len(inputs))


def _raise_unless(graph: Any, holds: Value, message: str) -> None:
    branch = graph.create("prim::If", [holds], 0).insertAfter(holds.node())
    branch.addBlock()
    with graph.insert_point_guard(branch.addBlock()):
        operands = [graph.insertConstant(message), graph.insertConstant(None)]
        insert_node(graph, "prim::RaiseException", operands)

"""Turns a recording into its module's `forward`."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._C import Value

from torch_braid._native import _C
from torch_braid.tracing.graphs import insert_node, tensor_constant
from torch_braid.tracing.rebinding import Rebinding
from torch_braid.tracing.recording import Recording
from torch_braid.tracing.saved_tensors import has_memory, memory_of
from torch_braid.tracing.signature import Signature


class ForwardBuilder:
    """Every tensor that the graph uses becomes an attribute, so one copy of the module copies all.

    Freezing later turns those that are only read back into constants.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._graph: Any = recording.graph.copy()
        self._self = next(self._graph.inputs())
        self._added = 0
        self._hold_captured_tensors()
        self._hold_constants()
        self.carried = list(self._carry_state())

    def finish(self, signature: Signature, writes_state: bool) -> torch._C.ScriptModule:
        """Without `writes_state`, a condition on the model's own tensors holds for good."""
        varying = self._varying_values()
        for condition in self._recording.conditions:
            if writes_state or self.carried or next(self._graph.outputs()) in varying:
                _C.add_check(self._graph, 0, *condition)
            self._graph.eraseOutput(0)
        torch._C._jit_pass_dce(self._graph)
        module = self._recording.module
        return _C.traced_module(module, self._graph, signature.names, signature.defaults)

    def _hold_captured_tensors(self) -> None:
        places = {node: place for place, node in enumerate(self._graph.nodes())}
        inputs = list(self._graph.inputs())
        for tensor in reversed(self._recording.captured):
            value = inputs.pop()
            if users := [use.user for use in value.uses()]:
                self._hold(tensor, value, min(users, key=lambda user: _place_of(user, places)))
            self._graph.eraseInput(len(inputs))

    def _hold_constants(self) -> None:
        """The tracer makes a constant of a tensor that it does not know, such as `weight.data`."""
        known = {memory_of(t) for t in self._recording.before.tensors if has_memory(t)}
        for node in list(self._graph.nodes()):
            tensor = tensor_constant(node)
            # The other 0-dim ones stand for Python numbers, and a copy would promote differently.
            if tensor is not None and (tensor.dim() > 0 or memory_of(tensor) in known):
                self._hold(tensor, node.output(), node)
                node.destroy()

    def _hold(self, tensor: torch.Tensor, value: Value, first_user: torch._C.Node) -> None:
        while self._recording.module.hasattr(name := f"_captured_{self._added}"):
            self._added += 1
        _C.add_buffer(self._recording.module, name, tensor)
        while first_user.owningBlock() != self._graph.block():
            first_user = first_user.owningBlock().owningNode()
        with self._graph.insert_point_guard(first_user):
            read = insert_node(
                self._graph, "prim::GetAttr", [self._self], torch._C.TensorType.get()
            )
        value.replaceAllUsesWith(read.s_("name", name).output())

    def _carry_state(self) -> Iterator[Rebinding]:
        """Assigns each new tensor to the attribute that the graph read the old one from."""
        reads = self._attribute_reads()
        first = len(self._recording.conditions) + 1
        for rebinding in self._recording.rebindings:
            if (read := reads.get(id(rebinding.old))) is not None:
                operands = [read.input(), list(self._graph.outputs())[first]]
                insert_node(self._graph, "prim::SetAttr", operands).s_("name", read.s("name"))
                yield rebinding
            self._graph.eraseOutput(first)

    def _attribute_reads(self) -> dict[int, torch._C.Node]:
        """The node that reads each tensor, by the tensor's id."""
        modules, reads = {self._self: self._recording.module}, {}
        for node in self._graph.nodes():
            if node.kind() != "prim::GetAttr" or node.input() not in modules:
                continue
            value = modules[node.input()].getattr(node.s("name"))
            if isinstance(value, torch._C.ScriptModule):
                modules[node.output()] = value
            elif isinstance(value, torch.Tensor):
                reads[id(value)] = node
        return reads

    def _varying_values(self) -> set[Value]:
        varying = set(self._graph.inputs()) - {self._self}
        assigns = self._graph.findNode("prim::SetAttr") is not None
        for node in self._graph.nodes():
            is_opaque = node.kind() == "prim::PythonOp" or any(True for _ in node.blocks())
            operands = list(node.inputs())
            if assigns or is_opaque or node.isNondeterministic() or varying.intersection(operands):
                varying.update(node.outputs())
                if node.kind().endswith("_"):  # it writes to a tensor, which may have views
                    assigns |= operands[0] not in varying
        return varying


def _place_of(node: torch._C.Node, places: dict[torch._C.Node, int]) -> int:
    while node not in places:
        node = node.owningBlock().owningNode()
        if node is None:
            return len(places)
    return places[node]

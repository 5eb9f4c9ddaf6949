"""One run of a model under torch's tracer."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.jit import _trace

from torch_braid._native import _C
from torch_braid.tracing.conditions import Conditions
from torch_braid.tracing.graphs import add_input, tensor_constant, trace_as, traced_graph, value_of
from torch_braid.tracing.quantized import tracing_quantized
from torch_braid.tracing.rebinding import Rebinding, rebindings_in
from torch_braid.tracing.signature import Signature, result_value
from torch_braid.tracing.snapshot import Snapshot


class Recording:
    """The graph of one call, which has changed the model as any call would.

    Its inputs are `module`, the arguments, and the `captured` tensors, which the model can reach
    but `module` lacks. Its outputs are the conditions, the result, and the new tensor of each of
    the `rebindings`.
    """

    def __init__(self, model: Any, signature: Signature, follow_numbers: bool) -> None:
        self.module: Any = _module_like(model)
        self.conditions = Conditions()
        self.before = Snapshot().add(model)
        examples = signature.own_examples()

        def _run_traced() -> tuple[()]:
            graph = traced_graph()
            call = signature.bind(model, examples, self.conditions, follow_numbers)
            self.captured = [tensor for tensor in self.before.tensors if not _C.is_traced(tensor)]
            for tensor in self.captured:
                trace_as(tensor, add_input(graph, torch._C.TensorType.get()))
            with self.conditions.watching(), tracing_quantized(model):
                self.result = call()
            graph.registerOutput(result_value(self.result))
            self.changes = self.before.changes()
            self.rebindings: list[Rebinding] = rebindings_in(self.changes, self.before)
            for rebinding in self.rebindings:
                graph.registerOutput(value_of(rebinding.new))
            # The tracer would drop a write through `weight.data`, which it takes for a constant.
            for node in graph.nodes():
                if tensor_constant(node) is not None:
                    graph.registerOutput(node.output())
            return ()

        variable_names = _trace._create_interpreter_name_lookup_fn(0)  # type: ignore[no-untyped-call]
        with _scopes_of(model):
            graph, _ = torch._C._create_graph_by_tracing(
                _run_traced, (), variable_names, False, False, self.module
            )
        wanted = len(self.conditions) + 1 + len(self.rebindings)
        for _ in list(graph.outputs())[wanted:]:
            graph.eraseOutput(wanted)
        self.graph = _C.inlined(graph)

    def fingerprint(self) -> list[object]:
        """Equal for two recordings that compute the same."""
        inputs = list(self.graph.inputs())
        names: dict[Any, object] = {value: place for place, value in enumerate(inputs)}
        for tensor, value in zip(reversed(self.captured), reversed(inputs), strict=False):
            names[value] = f"tensor {id(tensor)}"
        facts: list[object] = []
        for node in self.graph.nodes():
            facts.append((node.kind(), [names[x] for x in node.inputs()], _attribute_of(node)))
            names |= {value: (len(facts), value.offset()) for value in node.outputs()}
        return [*facts, names[list(self.graph.outputs())[len(self.conditions)]]]


def _attribute_of(node: torch._C.Node) -> object:
    if (tensor := tensor_constant(node)) is not None:
        return repr(tensor.item()) if tensor.numel() == 1 else tensor.shape
    if node.kind() == "prim::GetAttr":
        return node.s("name")
    return repr(node.output().toIValue()) if node.kind() == "prim::Constant" else None


def _module_like(model: Any) -> torch._C.ScriptModule:
    """A script module that shares the model's parameters and buffers, and has no `forward` yet."""
    if isinstance(model, torch.nn.Module):
        return _trace.make_module(model, None, _trace._python_cu)._c  # type: ignore[no-untyped-call, attr-defined, no-any-return]
    name = re.sub(r"\W", "", getattr(model, "__name__", ""))
    return _C.module_holding(name if name.isidentifier() else "function", {})


@contextmanager
def _scopes_of(model: Any) -> Iterator[None]:
    """Has the tracer note the submodule that made each node, as `torch.jit.trace` does."""
    earlier = _trace._trace_module_map
    if isinstance(model, torch.nn.Module):
        paths = {module: path for path, module in model.named_modules(prefix="__module")}
        del paths[model]
        _trace._trace_module_map = paths
    try:
        yield
    finally:
        _trace._trace_module_map = earlier

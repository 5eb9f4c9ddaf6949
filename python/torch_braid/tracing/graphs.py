"""Small tools for adding to a TorchScript graph from Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import Graph, Value

# These are bound early, because `accelerate` hides the tracer from a model by replacing them.
is_tracing = torch._C._is_tracing
tracing_state = torch._C._get_tracing_state


def traced_graph() -> Graph:
    """The graph that this thread is tracing."""
    return tracing_state().graph()


@contextmanager
def tracing_into(state: torch._C.TracingState | None) -> Iterator[None]:
    """With None, the tracer pauses."""
    earlier = tracing_state()
    torch._C._set_tracing_state(state)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(earlier)  # type: ignore[attr-defined]


@contextmanager
def untraced() -> Iterator[None]:
    """Neither the tracer nor a mode sees what the block does."""
    with tracing_into(None), torch._C.DisableTorchFunction():
        yield


def value_of(tensor: torch.Tensor) -> Value:
    value: Value = torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]
    return value


def trace_as(tensor: torch.Tensor, value: Value) -> torch.Tensor:
    torch._C._set_value_trace(tensor, value)  # type: ignore[attr-defined]
    return tensor


def add_input(graph: Graph, kind: Any) -> Value:
    return graph.addInput("").setType(kind)


def insert_node(graph: Any, kind: str, inputs: Sequence[Value], *types: Any) -> torch._C.Node:
    """Inserts a node that has no schema to give its results' types."""
    node: torch._C.Node = graph.insertNode(graph.create(kind, list(inputs), len(types)))
    for output, result_type in zip(node.outputs(), types, strict=True):
        output.setType(result_type)
    return node


def insert_op(graph: Any, kind: str, *operands: Any) -> Value:
    """Inserts the overload that suits the operands, which are values or constants."""
    values = [x if isinstance(x, Value) else graph.insertConstant(x) for x in operands]
    result: Value = graph.insert(kind, values)
    return result


def tensor_constant(node: torch._C.Node) -> torch.Tensor | None:
    is_tensor = node.kind() == "prim::Constant" and node.hasAttribute("value")
    return node.t("value") if is_tensor and node.kindOf("value") == "t" else None

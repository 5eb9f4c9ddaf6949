"""Random numbers, which come from ATen's generator in eager's order.

A draw needs only sizes, so it is made ahead of the graph, which then stays one group. Masks are
drawn as bits, and the backward pass keeps only those.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from torch_braid.dynamo.layouts import inverse, physical_order

aten = torch.ops.aten
random_bits = torch.ops.braid.random_bits.default

_BITS_IN_A_BYTE = 8


@torch.library.register_fake(random_bits)
def _fake_bits(size: Sequence[int], _order: Sequence[int], _p: float) -> Tensor:
    count = math.prod(size)
    return torch.empty((count + _BITS_IN_A_BYTE - 1) // _BITS_IN_A_BYTE, dtype=torch.uint8)


def _in_memory_order(x: Tensor, draw: Callable[[list[int]], Tensor]) -> Tensor:
    """Like x, with the elements that `draw` gives for its sizes in the order of its memory."""
    order = physical_order(x)
    return draw([x.size(axis) for axis in order]).permute(inverse(order))


def _mask_like(x: Tensor, p: float) -> Tensor:
    bits = random_bits(x.shape, physical_order(x), p)
    planes = (bits >> torch.arange(_BITS_IN_A_BYTE, dtype=torch.uint8)[:, None]) & 1
    return _in_memory_order(x, planes.bool().flatten()[: x.numel()].view)


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False or not x.is_floating_point():
        return NotImplemented
    if p == 1:  # `dropout` then draws nothing
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    mask = _mask_like(x, 1 - p)
    return x * (mask.to(x.dtype) / (1 - p)), mask


def _bernoulli(x: Tensor, p: float = 0.5, *, generator: Any = None) -> Any:
    return _mask_like(x, p).to(x.dtype) if generator is None else NotImplemented


def _from_sizes(factory: Callable[..., Tensor]) -> Callable[..., Any]:
    """`rand_like` as `rand`. Eager fills other layouts in ways of their own."""

    def rule(x: Tensor, *, dtype: Any = None, memory_format: Any = None, **options: Any) -> Any:
        keeps_layout = memory_format in (None, torch.preserve_format, torch.contiguous_format)
        if not (keeps_layout and x.is_contiguous()):
            return NotImplemented
        return factory(x.shape, dtype=dtype or x.dtype, **{"device": x.device, **options})

    return rule


RULES = {
    aten.native_dropout.default: _dropout,
    aten.bernoulli.p: _bernoulli,
    aten.rand_like.default: _from_sizes(torch.rand),
    aten.randn_like.default: _from_sizes(torch.randn),
}


def is_random(op: Any) -> bool:
    return isinstance(op, OpOverload) and torch.Tag.nondeterministic_seeded in op.tags


def _may_draw(node: fx.Node) -> bool:
    op = node.target
    if not isinstance(op, OpOverload):
        return isinstance(op, HigherOrderOperator)
    # Fused attention is tagged for the dropout that it cannot do on a CPU.
    is_attention = op is aten._scaled_dot_product_flash_attention_for_cpu.default
    return (is_random(op) and not is_attention) or op.namespace not in ("aten", "prims")


def _expression(node: fx.Node) -> Any:
    example = node.meta.get("val")
    return example.node.expr if isinstance(example, torch.SymInt) else None


def hoist_draws(module: fx.GraphModule) -> tuple[fx.GraphModule, fx.GraphModule | None]:
    """The graph with its first draws as further inputs, and a graph that makes those from the
    others. A draw that needs a tensor stays where it is, and so do all that come after it."""
    inputs = module.graph.find_nodes(op="placeholder")
    ahead = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(ahead)
    symbols = {_expression(node): fx.Proxy(ahead.placeholder(node.name), tracer) for node in inputs}

    def is_known(argument: fx.Node) -> bool:
        size = _expression(argument)
        return size is not None and size.free_symbols <= symbols.keys()

    def from_inputs(argument: fx.Node) -> Any:
        size = sympy_interp(PythonReferenceAnalysis, symbols, _expression(argument))
        return size.node if isinstance(size, fx.Proxy) else size

    draws = {}
    for node in filter(_may_draw, module.graph.nodes):
        if not (is_random(node.target) and all(map(is_known, node.all_input_nodes))):
            break
        draws[node] = ahead.node_copy(node, from_inputs)
    if not draws:
        return module, None
    ahead.output(tuple(draws.values()))

    rest = fx.Graph()
    copies = {node: rest.node_copy(node) for node in inputs}
    for node in draws:
        copies[node] = rest.placeholder(node.name)
        copies[node].meta = node.meta
    rest.output(rest.graph_copy(module.graph, copies))
    return fx.GraphModule(module, rest), fx.GraphModule({}, ahead)

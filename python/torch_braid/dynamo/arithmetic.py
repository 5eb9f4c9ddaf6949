"""Python's arithmetic on symbolic sizes, as TorchScript nodes that give the same numbers."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import Value

from torch_braid.dynamo.builder import FLOAT, INT, ConversionError, GraphBuilder

aten = torch.ops.aten

Rule = Callable[..., Value]  # takes the builder, and then the function's own arguments


def _operator(kind: str) -> Rule:
    return lambda builder, *operands: builder.call(kind, *operands)


def _fold(kind: str) -> Rule:
    """For a function of any number of operands, which may come in a list."""

    def rule(builder: GraphBuilder, *operands: Any) -> Value:
        terms = operands[0] if isinstance(operands[0], Sequence) else operands
        return builder.value(functools.reduce(functools.partial(builder.call, kind), terms))

    return rule


def _cast(wanted: Any) -> Rule:
    return lambda builder, x: builder.cast(builder.value(x), wanted)


def _round(builder: GraphBuilder, x: Any, ndigits: int | None = None) -> Value:
    if ndigits is not None:
        raise ConversionError("TorchScript cannot round to decimal places")
    return builder.call("aten::Int", builder.call("aten::round", x))


def _log2(builder: GraphBuilder, x: Any) -> Value:
    """Exact at powers of two. A quotient of logarithms alone gives 29.000000000000004 for 2^29."""
    x = builder.cast(builder.value(x), FLOAT)
    quotient = builder.call("aten::div", builder.call("aten::log", x), math.log(2))
    nearest = builder.call("aten::round", quotient)
    is_exact = builder.call("aten::eq", builder.call("aten::pow", 2.0, nearest), x)
    return builder.choose(is_exact, nearest, quotient)


_SAME_NAME = ("add", "sub", "mul", "neg", "floordiv", "pow", "eq", "ne", "lt", "le", "gt", "ge")
_MATH = ("sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")

RULES: dict[Any, Rule] = {
    **{getattr(operator, name): _operator(f"aten::{name}") for name in _SAME_NAME},
    **{getattr(torch, f"_sym_{name}"): _operator(f"aten::{name}") for name in _MATH},
    **{getattr(math, name): _operator(f"aten::{name}") for name in (*_MATH, "ceil", "floor")},
    operator.truediv: _operator("aten::div"),
    operator.mod: _operator("aten::remainder"),
    operator.lshift: _operator("aten::__lshift__"),
    operator.rshift: _operator("aten::__rshift__"),
    operator.and_: _fold("aten::__and__"),
    operator.or_: _fold("aten::__or__"),
    operator.xor: _operator("aten::__xor__"),
    operator.pos: GraphBuilder.value,
    **dict.fromkeys((operator.not_, torch.sym_not), _operator("aten::__not__")),
    **dict.fromkeys((abs, operator.abs), _operator("prim::abs")),
    **dict.fromkeys((max, torch.sym_max), _fold("prim::max")),
    **dict.fromkeys((min, torch.sym_min), _fold("prim::min")),
    **dict.fromkeys((float, torch.sym_float), _cast(FLOAT)),
    **dict.fromkeys((int, math.trunc, torch.sym_int), _cast(INT)),
    **dict.fromkeys((math.log2, torch._sym_log2), _log2),  # type: ignore[attr-defined]
    round: _round,
    torch.sym_sum: _fold("aten::add"),
    torch.sym_ite: GraphBuilder.choose,
    aten.sym_size.int: _operator("aten::size"),
    aten.sym_stride.int: _operator("aten::stride"),
    aten.sym_numel.default: _operator("aten::numel"),
    aten.sym_storage_offset.default: _operator("aten::storage_offset"),
    **dict.fromkeys((aten.item.default, aten._local_scalar_dense.default), _operator("aten::item")),
}

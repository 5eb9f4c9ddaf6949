"""Spells the `_foreach_` operators of optimisers and gradient clipping tensor by tensor.

A group runs independent work in one launch, so a step takes a few for all parameters.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

_SAME_NAME = (
    "abs add clamp_max clamp_min div exp lerp log mul neg pow reciprocal rsqrt sign sqrt sub"
)


def _with_value(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(x: Tensor, first: Tensor, second: Tensor, value: Any = 1) -> Tensor:
        if torch.is_tensor(value):
            return function(x, first * value, second)
        return function(x, first, second, value=value)

    return call


def _norm(x: Tensor, order: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    return torch.linalg.vector_norm(x, order, dtype=dtype)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(torch, name) for name in _SAME_NAME.split()
} | {
    "addcdiv": _with_value(torch.addcdiv),
    "addcmul": _with_value(torch.addcmul),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": _norm,
    "zero": torch.zeros_like,
}


def _for_each(op: Any, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    count = next(len(argument) for argument in arguments if isinstance(argument, (list, tuple)))

    def items(argument: Any, declared: Any) -> Any:
        is_many = isinstance(argument, (list, tuple)) or declared.name == "scalars"
        return argument if is_many else [argument] * count

    columns = map(items, arguments, op._schema.arguments)
    return [function(*row, **keywords) for row in zip(*columns, strict=True)]


def _rules() -> dict[Any, Callable[..., Any]]:
    rules: dict[Any, Callable[..., Any]] = {}
    for name, function in _FUNCTIONS.items():
        packet = getattr(aten, f"_foreach_{name}")
        for op in (getattr(packet, overload) for overload in packet.overloads()):
            if not op._schema.is_mutable:
                rules[op] = functools.partial(_for_each, op, function)
    return rules


RULES = _rules()

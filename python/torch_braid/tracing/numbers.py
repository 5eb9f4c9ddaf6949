"""Python numbers that a trace can follow.

The tracer follows only tensors, so a number that may change is a 0-dim tensor, of a subclass that
behaves as the number would. Its arithmetic is TorchScript's own, on ints and floats. Whatever hands
Python the number itself is a read, which `Conditions` turns into a check.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import Value

from torch_braid.tracing.conditions import require_here
from torch_braid.tracing.graphs import (
    insert_op,
    is_tracing,
    trace_as,
    traced_graph,
    untraced,
    value_of,
)

# For each type of result, the ops that TorchScript computes exactly as Python does.
_EXACT_OPS: dict[type, dict[str, str]] = {
    int: {"floordiv": "floordiv", "mod": "remainder", "floor": "floor", "ceil": "ceil"},
    float: {"truediv": "div", "pow": "pow"},
}
for _ops in _EXACT_OPS.values():
    _ops |= {name: name for name in ("add", "sub", "mul", "neg", "abs")}


class Number(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    example: float  # its value in this call; using it records nothing

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(number, int)` true, which falls back on this attribute."""
        return type(self.example)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self.example, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")
        return getattr(self.item(), name)

    def __hash__(self) -> int:
        return hash(self.item())

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Number":
        return self

    def __copy__(self) -> "Number":
        return self

    def __neg__(self) -> Any:
        return _compute(operator.neg, self)

    def __abs__(self) -> Any:
        return _compute(operator.abs, self)

    def __floor__(self) -> Any:
        return _compute(math.floor, self)

    def __ceil__(self) -> Any:
        return _compute(math.ceil, self)

    def __trunc__(self) -> int:
        return math.trunc(self.item())

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)


def as_number(tensor: Tensor) -> Number:
    """Changes the class of a 0-dim int64 or float64 tensor that nothing else holds."""
    with untraced():
        vars(tensor)["example"] = tensor.item()
    tensor.__class__ = Number
    return tensor  # type: ignore[return-value]


def traced_number(number: float, value: Value) -> Number:
    """The stand-in for an int or float value of the graph that is being traced."""
    with untraced():
        tensor = torch.tensor(number, dtype=torch.float64 if type(number) is float else torch.int64)
    return as_number(trace_as(tensor, insert_op(traced_graph(), "prim::NumToTensor", value)))


def scalar_value_of(number: Number) -> Value:
    """The reverse: a value of the graph that is an int or a float."""
    maker = value_of(number).node()
    if maker.kind() == "prim::NumToTensor":
        return maker.input()
    conversion = "aten::Float" if isinstance(number, float) else "aten::Int"
    return insert_op(traced_graph(), conversion, value_of(number))


def example_of(value: Any) -> Any:
    return value.example if type(value) is Number else value


def _can_follow(*operands: Any) -> bool:
    return is_tracing() and all(type(x) in (Number, int, float) for x in operands)


def _insert(name: str, *operands: Any) -> Value:
    values = [scalar_value_of(x) if type(x) is Number else x for x in operands]
    return insert_op(traced_graph(), f"aten::{name}", *values)


def _read(*operands: Any) -> list[Any]:
    return [x.item() if type(x) is Number else x for x in operands]


def _compute(function: Callable[..., Any], *operands: Any) -> Any:
    if _can_follow(*operands):
        result = function(*map(example_of, operands))
        if name := _EXACT_OPS.get(type(result), {}).get(function.__name__):
            if name == "div" and type(operands[1]) is Number:  # TorchScript would not raise
                require_here(_insert("ne", operands[1], 0))
            return traced_number(result, _insert(name, *operands))
    return function(*_read(*operands))


def _compare(function: Callable[..., Any], left: Any, right: Any) -> Any:
    if not _can_follow(left, right):
        return function(*_read(left, right))
    result, holds = (
        function(example_of(left), example_of(right)),
        _insert(function.__name__, left, right),
    )
    require_here(holds if result else _insert("__not__", holds))
    return result


def _beside(number: Number, tensor: Tensor) -> Tensor:
    """A Python number promotes a tensor's dtype less than a 0-dim tensor does."""
    with untraced():
        wanted, given = (torch.result_type(tensor, x) for x in (number.example, number))
    return number if given == wanted else number.to(wanted)


def _operator(function: Any, on_numbers: Any, reflected: bool = False) -> Callable[..., Any]:
    on_tensors = getattr(Tensor, f"__{function.__name__.rstrip('_')}__", None)
    order = -1 if reflected else 1

    def apply(self: Number, other: Any) -> Any:
        if on_tensors and isinstance(other, Tensor) and type(other) is not Number:
            return on_tensors(*(_beside(self, other), other)[::order])
        if other is None:  # comparing with it needs no read
            return NotImplemented
        return on_numbers(function, *(self, other)[::order])

    return apply


for _function in (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.pow, operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor),
    divmod,
):
    _name = _function.__name__.rstrip("_")
    for _form in (f"__{_name}__", f"__i{_name}__"):  # `n += 1` makes a new number too
        setattr(Number, _form, _operator(_function, _compute))
    setattr(Number, f"__r{_name}__", _operator(_function, _compute, reflected=True))
for _function in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
    setattr(Number, f"__{_function.__name__}__", _operator(_function, _compare))

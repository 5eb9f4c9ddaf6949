"""Closes the gaps between what Python sees of a tensor under the tracer and without it."""

import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.tracing.conditions import require_here
from torch_braid.tracing.graphs import insert_op, is_tracing, traced_graph, untraced, value_of
from torch_braid.tracing.numbers import Number, as_number


def _named(names: str) -> frozenset[Any]:
    """The functions that a mode is given for these methods and attributes of a tensor."""
    members = [getattr(Tensor, name) for name in names.split()]
    return frozenset(member if callable(member) else member.__get__ for member in members)


_SIZES = _named("shape size numel nelement") | {torch.numel}
_SQUEEZES = _named("squeeze squeeze_") | {torch.squeeze}
_ARRAYS = _named("numpy __array__")
_UNTRACEABLE = _ARRAYS | _named(
    "data_ptr untyped_storage storage storage_offset nbytes grad _version _base backward "
    "register_hook apply_ map_ __repr__ __dlpack__ __deepcopy__ __reduce_ex__"
)
_UNTRACEABLE |= {Tensor.data.__set__, Tensor.grad.__set__}  # type: ignore[attr-defined, union-attr]
_AUGMENTED = _named("__setitem__ __iand__ __ior__ __ixor__ __ipow__ __idiv__ __ifloordiv__")
_MEMORY_FORMATS = {torch.contiguous_format: 0, torch.channels_last: 2, torch.channels_last_3d: 3}


class TensorMode(TorchFunctionMode):
    """Sizes become `Number`s, and other facts that Python reads become conditions.

    `before_write` hears of each tensor that is about to be written.
    """

    def __init__(self, before_write: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._before_write = before_write
        self._kept_layouts: list[tuple[Tensor, torch._C.Value, list[int]]] = []

    def require_kept_layouts(self, is_observable: Callable[[Tensor], bool]) -> None:
        """`contiguous` gave back its operand, so from then on the trace confuses the two. That is
        harmless, unless the tensor is written or is one of the caller's."""
        for tensor, value, formats in self._kept_layouts:
            if is_observable(tensor):
                _require(True, "aten::is_contiguous", value, *formats)

    def __torch_function__(
        self, func: Any, kinds: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not is_tracing():
            return func(*args, **kwargs)
        if func in _SIZES:
            return _as_numbers(func(*args, **kwargs))
        if func in _ARRAYS and type(args[0]) is Number:
            args[0].item()  # a read, which fixes the number
            with untraced():
                return func(*args, **kwargs)
        if func in _UNTRACEABLE:
            name = getattr(func, "__self__", func).__name__
            raise Uncapturable(f"it uses a tensor's {name}", sys._getframe())
        if func == Tensor.data.__get__:  # type: ignore[attr-defined]
            return args[0].detach()  # the tracer would take it for a constant
        self._note_writes(func, args, kwargs)
        if func is Tensor.contiguous and args[0].is_contiguous(**kwargs):
            self._kept_layouts.append((args[0], value_of(args[0]), _formats_in(kwargs)))
        if _is_composite(func):
            with self:  # it reads sizes too
                return redispatch_function(func, kinds, args, kwargs)
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and result.requires_grad and torch.is_grad_enabled():
            raise Uncapturable("it needs gradients", sys._getframe())
        _note_reads(func, args, kwargs, result)
        return result

    def _note_writes(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = getattr(func, "__name__", "").partition(".")[0]  # an overload is "add_.Tensor"
        in_place = name.endswith("_") and not name.endswith("__")
        if in_place or func in _AUGMENTED:
            target = args[0] if args else next(iter(kwargs.values()), None)
        else:
            target = kwargs.get("out")
        for tensor in target if isinstance(target, tuple | list) else [target]:
            if isinstance(tensor, Tensor):
                self._before_write(tensor)


def _is_composite(func: Any) -> bool:
    """Whether it is written in Python. A tensor's own such methods only call their base's."""
    return type(func) is types.FunctionType and not hasattr(torch._C.TensorBase, func.__name__)


def _note_reads(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    if func is Tensor.is_contiguous:
        _require(result, "aten::is_contiguous", args[0], *_formats_in(kwargs))
    elif func is Tensor.stride:
        expected = list(result) if isinstance(result, tuple) else result
        _require(expected, "aten::stride", *args, *kwargs.values())
    elif func is Tensor.tolist:
        with untraced():
            contents = args[0].detach().clone()
        _require(True, "aten::equal", args[0], contents)
    elif func in (Tensor.is_same_size, torch.is_same_size):
        sizes = [insert_op(traced_graph(), "aten::size", value_of(tensor)) for tensor in args]
        _require(result, "aten::eq", *sizes)
    elif func in _SQUEEZES:  # Python takes ranks for fixed, but this one depends on sizes
        _require(result.dim(), "aten::dim", result)
    elif type(result) in (tuple, list) and all(isinstance(part, Tensor) for part in result):
        # So does the number of pieces, which Python may count without using any.
        if not result:
            raise Uncapturable("it splits an empty tensor", sys._getframe())
        if (maker := value_of(result[0]).node()).kind() == "prim::ListUnpack":
            _require(len(result), "aten::len", maker.input())


def _require(expected: Any, kind: str, *operands: Any) -> None:
    graph = traced_graph()
    values = [value_of(x) if isinstance(x, Tensor) else x for x in operands]
    require_here(insert_op(graph, "aten::eq", insert_op(graph, kind, *values), expected))


def _formats_in(kwargs: dict[str, Any]) -> list[int]:
    return [_MEMORY_FORMATS[memory_format] for memory_format in kwargs.values()]


def _as_numbers(sizes: Any) -> Any:
    for size in sizes if isinstance(sizes, tuple) else [sizes]:
        if isinstance(size, Tensor):
            as_number(size)
    return sizes

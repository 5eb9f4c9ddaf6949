"""Gets the weights of quantised models past the tracer."""

import contextlib
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from torch_braid._native import _C
from torch_braid.tracing.graphs import is_tracing


def tracing_quantized(model: Any) -> contextlib.AbstractContextManager[object]:
    """Any mode changes which paths torch takes, so only a model that needs this one gets it."""
    modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    values = (x for m in modules for x in (*vars(m).values(), *m._parameters.values()))
    if any(type(x) is torch._C.ScriptObject or _is_from_torchao(type(x)) for x in values):
        return _QuantizedMode()
    return contextlib.nullcontext()


class _QuantizedMode(TorchFunctionMode):
    """torch.ao packs its weights in objects, which the tracer knows only as a script module's.
    torchao's ops take lists of sizes, which the tracer takes only if they are plain numbers.
    """

    def __torch_function__(
        self, func: Any, kinds: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not is_tracing():
            return func(*args, **kwargs)
        if _is_from_torchao(func):
            args = tuple([*map(int, x)] if isinstance(x, list | tuple) else x for x in args)
        for argument in tree_leaves(args):
            if type(argument) is torch._C.ScriptObject:
                _C.trace_as_constant(argument)
        kind = next(filter(_is_from_torchao, kinds), None)
        if kind is not None and torch._C._is_torch_function_enabled():
            with self:  # its weight's own code calls those ops
                return kind.__torch_function__(func, kinds, args, kwargs)
        return func(*args, **kwargs)


def _is_from_torchao(thing: Any) -> bool:
    return "torchao" in str(getattr(thing, "__module__", "")).split(".")

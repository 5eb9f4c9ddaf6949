"""Turns what `compile` takes into a script module that shares no tensor with its source."""

import contextlib
import copy
import functools
import inspect
import re
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_braid import torchscript
from torch_braid._native import _C


def copy_tensors(values: Any) -> Any:
    """Copies the tensors in nested containers, with their strides and the memory they share."""
    storages: dict[int, torch.UntypedStorage] = {}

    def copy_of(tensor: torch.Tensor) -> torch.Tensor:
        plain = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_nested)
        if not plain or tensor.is_conj() or tensor.is_neg():
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        twin = tensor.detach().new_empty(0)
        twin.set_(storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        return twin.requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, copy_of, values)


def split_examples(model: Any, examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional and keyword arguments. A dict is keywords if its keys name the parameters."""
    if isinstance(examples, tuple | list):
        return tuple(examples), {}
    if isinstance(examples, torch.Tensor):
        return (examples,), {}
    if not isinstance(examples, Mapping):
        raise TypeError(
            "example_inputs must be a tensor, a tuple or list of arguments, or a dict of keyword "
            f"arguments, but is a {type(examples).__name__}"
        )
    names = _parameter_names(model)
    if len(names) == 1 and names[0] not in examples:
        return (dict(examples),), {}
    return (), dict(examples)


def absent_arguments(model: Any, examples: Any) -> set[str]:
    """The arguments of a TorchScript model that are None in the example call."""
    callee = getattr(model, "forward", model)
    if not hasattr(callee, "schema") or examples is None:
        return set()
    arguments, keywords = split_examples(model, examples)
    values = {a.name: a.default_value for a in callee.schema.arguments if a.has_default_value()}
    values |= dict(zip(_parameter_names(model), arguments, strict=False)) | keywords
    return {name for name, value in values.items() if value is None}


def _parameter_names(model: Any) -> list[str]:
    callee = model.forward if isinstance(model, torch.nn.Module) else model
    if hasattr(callee, "schema"):
        return [argument.name for argument in callee.schema.arguments if argument.name != "self"]
    parameters = inspect.signature(callee).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return []
    return [parameter.name for parameter in parameters]


def private_script_module(model: Any, examples: Any) -> torch._C.ScriptModule:
    if isinstance(model, torchscript.ScriptModule):
        with torch.no_grad():
            return copy.deepcopy(model._c)
    if isinstance(model, torchscript.ScriptFunction):
        return _C.module_around(model)
    if isinstance(model, torch.export.ExportedProgram):
        from torch_braid.dynamo.exported import as_traceable

        model, examples = as_traceable(model, examples)
    if not callable(model):
        raise TypeError(
            "the model must be an nn.Module, a function, a script module or a script function, "
            f"but is a {type(model).__name__}"
        )
    arguments, keywords = copy_tensors(split_examples(model, examples))
    inputs = [leaf for leaf in tree_leaves((arguments, keywords)) if torch.is_tensor(leaf)]
    twin = _Twin()
    callee = twin.of(model)
    with torch.set_grad_enabled(any(tensor.requires_grad for tensor in inputs)):
        traced = _trace(callee, arguments, keywords)
    twin.rewind()
    if isinstance(traced, torchscript.ScriptModule):
        return traced._c
    module = _C.module_around(traced)
    # Torch keeps a traced function for ever, and would keep its captured tensors with it.
    for constant in traced.graph.findAllNodes("prim::Constant"):
        if constant.hasAttribute("value") and constant.kindOf("value") == "t":
            constant.t_("value", torch.empty(0))
    return module


def _trace(callee: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not isinstance(callee, torch.nn.Module):
        callee = _named(callee)
    examples = {"example_kwarg_inputs": keywords} if keywords else {"example_inputs": arguments}
    return torchscript.trace(callee, check_trace=False, strict=False, **examples)


def _named(callee: Callable[..., Any]) -> Callable[..., Any]:
    """The tracer takes only plain functions, whose names are identifiers."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return callee(*args, **kwargs)

    call.__name__ = re.sub(r"\W", "", getattr(callee, "__name__", "")) or "function"
    with contextlib.suppress(ValueError):  # a built-in function takes its examples by position
        call.__signature__ = inspect.signature(callee)  # type: ignore[attr-defined]
    return call


class _Twin:
    """A copy of a model, or of a function and the models and tensors that it refers to.

    Tracing runs the copy, which may write to its tensors. `rewind` puts their values back.
    """

    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}
        self._tensors: list[tuple[torch.Tensor, torch.Tensor]] = []

    def of(self, model: Any) -> Any:
        originals = list({id(tensor): tensor for tensor in _tensors_in(model, set())}.values())
        with torch.inference_mode(False):
            copies = copy_tensors([tensor.detach() for tensor in originals])
            for original, twin in zip(originals, copies, strict=True):
                if isinstance(original, torch.nn.Parameter):
                    twin = torch.nn.Parameter(twin, requires_grad=False)
                self._memo[id(original)] = twin
                self._tensors.append((original, twin))
        self._versions = [twin._version for _, twin in self._tensors]
        return self._copy(model)

    def rewind(self) -> None:
        for (original, twin), version in zip(self._tensors, self._versions, strict=True):
            # Batch norm updates its statistics without a change of version.
            suspect = twin._version != version or not isinstance(twin, torch.nn.Parameter)
            if suspect and twin.layout == torch.strided and 0 not in twin.stride():
                twin.detach().copy_(original.detach())

    def _copy(self, value: Any) -> Any:
        if id(value) in self._memo:
            return self._memo[id(value)]
        if next(_tensors_in(value, set()), None) is None:
            return value
        if isinstance(value, types.FunctionType):
            return self._copy_function(value)
        if isinstance(value, functools.partial):
            return functools.partial(
                self._copy(value.func), *self._copy(value.args), **self._copy(value.keywords)
            )
        return copy.deepcopy(value, self._memo)

    def _copy_function(self, function: types.FunctionType) -> types.FunctionType:
        names = dict(function.__globals__)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        twin = self._memo[id(function)] = types.FunctionType(
            function.__code__, names, function.__name__, None, cells
        )
        twin.__defaults__ = self._copy(function.__defaults__)
        twin.__kwdefaults__ = self._copy(function.__kwdefaults__)
        twin.__dict__.update(function.__dict__)
        names.update({name: self._copy(value) for name, value in _globals_of(function).items()})
        for index, value in _captures_of(function).items():
            cells[index].cell_contents = self._copy(value)
        return twin


def _globals_of(function: types.FunctionType) -> dict[str, Any]:
    def names_in(code: types.CodeType) -> Iterator[str]:
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from names_in(constant)

    known = function.__globals__
    used = {name: known[name] for name in names_in(function.__code__) if name in known}
    # Functions of other modules lead only into libraries.
    return {
        name: value
        for name, value in used.items()
        if not isinstance(value, types.FunctionType) or value.__globals__ is known
    }


def _captures_of(function: types.FunctionType) -> dict[int, Any]:
    cells = enumerate(function.__closure__ or ())
    return {index: cell.cell_contents for index, cell in cells if cell != types.CellType()}


def _tensors_in(value: Any, seen: set[int]) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts_of(value):
            yield from _tensors_in(part, seen)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, torchscript.ScriptModule):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, torch.nn.Module):
        return list(vars(value).values())
    if isinstance(value, types.FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [*_globals_of(value).values(), *_captures_of(value).values(), *defaults]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []

"""The example inputs that `compile` and `explain` take."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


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

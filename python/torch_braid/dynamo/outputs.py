"""Gives an exported program's flat results the containers that the model returned them in."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

import torch
from torch._C import Value
from torch._sources import fake_range
from torch.jit.annotations import ann_to_type
from torch.utils._pytree import GetAttrKey, TreeSpec, tree_flatten_with_path, tree_unflatten

from torch_braid.dynamo.builder import GraphBuilder

_LEAF_TYPES = {leaf.__name__: leaf for leaf in (torch.Tensor, int, float, bool, str, type(None))}
# TorchScript knows a named tuple by its qualified name, for as long as the process lives.
_namespaces = (f"exported_{number}" for number in itertools.count())


class _Output(NamedTuple):
    value: Value
    annotation: Any  # the Python type, from which alone torch makes the type of a named tuple


def _keys(spec: TreeSpec) -> list[Any]:
    """The keys, fields or indices of the container at the top of a tree."""
    container = tree_unflatten([object() for _ in range(spec.num_leaves)], spec)
    children, _ = tree_flatten_with_path(container, is_leaf=lambda node: node is not container)
    return [path[0] for path, _ in children]


def _common(annotations: Sequence[Any], default: Any) -> Any:
    return Union[tuple(annotations)] if annotations else default  # noqa: UP007


def _arrange(builder: GraphBuilder, spec: TreeSpec, leaves: Iterator[Any]) -> _Output:
    if spec.is_leaf():
        leaf = builder.value(next(leaves))
        return _Output(leaf, _LEAF_TYPES[str(leaf.type())])
    children = spec.children() if hasattr(spec, "children") else spec.children_specs
    parts = [_arrange(builder, child, leaves) for child in children]
    operands: list[Any] = [part.value for part in parts]
    types = [part.annotation for part in parts]
    keys = _keys(spec)
    owner = spec.type if isinstance(spec.type, type) else spec.context  # a named tuple's class
    annotation: Any
    if issubclass(owner, Mapping):
        names = [key.name if isinstance(key, GetAttrKey) else key.key for key in keys]
        operands = [operand for item in zip(names, operands, strict=True) for operand in item]
        key_type = _common(list(map(type, names)), str)
        kind, annotation = "Dict", dict[key_type, _common(types, torch.Tensor)]  # type: ignore
    elif keys and all(isinstance(key, GetAttrKey) for key in keys):
        fields = [(key.name, each) for key, each in zip(keys, types, strict=True)]
        kind, annotation = "Tuple", NamedTuple(owner.__name__, fields)  # type: ignore
        annotation.__module__ = next(_namespaces)
    elif issubclass(owner, list):
        kind, annotation = "List", list[_common(types, torch.Tensor)]  # type: ignore
    else:
        kind, annotation = "Tuple", tuple[tuple(types)]  # type: ignore
    node = builder.emit(f"prim::{kind}Construct", operands, [ann_to_type(annotation, fake_range())])
    return _Output(node.output(), annotation)


def arrange(builder: GraphBuilder, spec: TreeSpec, leaves: Sequence[Any]) -> Value:
    """A mapping becomes a dict, and another class with fields becomes a named tuple."""
    return _arrange(builder, spec, iter(leaves)).value

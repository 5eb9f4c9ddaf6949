"""Gives a traced graph arguments like the examples, and a result like the model's."""

import copy
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import _C as jit
from torch._C import Value

from torch_braid.tracing.conditions import Condition, Conditions
from torch_braid.tracing.examples import copy_tensors
from torch_braid.tracing.graphs import (
    add_input,
    insert_node,
    insert_op,
    trace_as,
    traced_graph,
    value_of,
)
from torch_braid.tracing.numbers import Number, scalar_value_of, traced_number
from torch_braid.tracing.snapshot import tensors_in

_CONSTANT_TYPES: dict[type, Any] = {
    type(None): jit.NoneType.get(),
    bool: jit.BoolType.get(),
    int: jit.IntType.get(),
    float: jit.FloatType.get(),
    str: jit.StringType.get(),
}


def type_of(example: Any) -> Any:
    """An example's type in TorchScript, or None. An object stands for the list of its tensors."""
    if isinstance(example, torch.Tensor):
        return jit.TensorType.get()
    if type(example) in _CONSTANT_TYPES:
        return _CONSTANT_TYPES[type(example)]
    if isinstance(example, tuple):
        parts = [type_of(part) for part in example]
        return None if any(part is None for part in parts) else jit.TupleType(parts)
    if isinstance(example, list):
        element = _only_type(example)
        return element and jit.ListType(element)
    if isinstance(example, Mapping):
        key, element = _only_type(example.keys(), ""), _only_type(example.values())
        return key and element and jit.DictType(key, element)
    return jit.ListType.ofTensors() if tensors_in(example) else None


def _only_type(examples: Any, if_empty: Any = torch.empty(0)) -> Any:  # noqa: B008
    types = [type_of(example) for example in list(examples) or [if_empty]]
    return types[0] if all(kind is not None and kind == types[0] for kind in types) else None


class Signature:
    """The arguments of a compiled `forward`: the examples, in the order of the model's own."""

    def __init__(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        parameters = _parameters_of(function)
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL and p.name != "self"]
        names += [f"argument_{index + 1}" for index in range(len(names), len(arguments))]
        self._positional = names[: len(arguments)]
        self._examples = dict(zip(names, arguments, strict=False))
        self._examples |= {p.name: keywords[p.name] for p in parameters if p.name in keywords}
        self._examples |= keywords
        self._types = {name: type_of(example) for name, example in self._examples.items()}
        for name in self._positional:
            if self._types[name] is None:
                raise TypeError(
                    f"the example for '{name}' is a {type(self._examples[name]).__name__} that "
                    "TorchScript has no type for; give it by keyword to make it a constant"
                )
        code = getattr(inspect.unwrap(function), "__code__", None)
        self._definition = (code.co_filename, code.co_firstlineno) if code else (repr(function), 0)
        self.names = [name for name, kind in self._types.items() if kind is not None]
        # As in Python, only the last arguments can have defaults.
        optional = itertools.takewhile(
            lambda name: type(self._examples[name]) in _CONSTANT_TYPES, reversed(self.names)
        )
        self.defaults = {name: self._examples[name] for name in optional}
        self.has_numbers = False

    def own_examples(self) -> dict[str, Any]:
        """Copies that the model is free to change."""
        examples = {name: self._examples[name] for name in self.names}
        tensors = tensors_in(examples)
        memo = dict(zip(map(id, tensors), copy_tensors(tensors), strict=True))
        return self._examples | {name: _copy(x, memo) for name, x in examples.items()}

    def bind(
        self, function: Any, examples: dict[str, Any], conditions: Conditions, follow_numbers: bool
    ) -> Callable[[], Any]:
        """Adds the inputs to the graph that is being traced, and gives the call to trace."""
        graph = traced_graph()

        def traced(example: Any, value: Value, name: str) -> Any:
            def unpacked(kind: str, parts: Any) -> list[Any]:
                node = insert_node(graph, kind, [value], *map(type_of, parts))
                return [traced(*pair, name) for pair in zip(parts, node.outputs(), strict=True)]

            if isinstance(example, torch.Tensor):
                return trace_as(example, value)
            if type(example) in _CONSTANT_TYPES:
                self.has_numbers |= type(example) in (int, float)
                if type(example) in (int, float) and follow_numbers:
                    return traced_number(example, value)
                if example is not None:
                    condition = Condition(f"the argument '{name}'", *self._definition)
                    conditions.require(insert_op(graph, "aten::eq", value, example), condition)
                return example
            if isinstance(example, tuple):
                return _tuple_like(example, unpacked("prim::TupleUnpack", example))
            if isinstance(example, list):
                return unpacked("prim::ListUnpack", example)
            if isinstance(example, Mapping):
                return {
                    key: traced(part, insert_op(graph, "aten::__getitem__", value, key), name)
                    for key, part in example.items()
                }
            unpacked("prim::ListUnpack", tensors_in(example))
            return example

        keywords = dict(examples)
        for name in self.names:
            value = add_input(graph, self._types[name])
            value.setDebugName(name)
            keywords[name] = traced(examples[name], value, name)
        arguments = [keywords.pop(name) for name in self._positional]
        return lambda: function(*arguments, **keywords)


def result_value(result: Any) -> Value:
    """Puts together, in the graph that is being traced, what the model returned."""
    graph: Any = traced_graph()
    if type(result) is Number:
        return scalar_value_of(result)
    if isinstance(result, torch.Tensor):
        return value_of(result)
    if type(result) in _CONSTANT_TYPES:
        return graph.insertConstant(result)  # type: ignore[no-any-return]
    if isinstance(result, Mapping):
        keys, parts = list(map(result_value, result)), list(map(result_value, result.values()))
        kind: Any = jit.DictType(_common_type(keys, jit.StringType.get()), _common_type(parts))
        entries = [value for entry in zip(keys, parts, strict=True) for value in entry]
        return insert_node(graph, "prim::DictConstruct", entries, kind).output()
    if isinstance(result, tuple):
        parts = list(map(result_value, result))
        kind = jit.TupleType(list(map(_plain_type, parts)))
        return insert_node(graph, "prim::TupleConstruct", parts, kind).output()
    if not isinstance(result, list) and not tensors_in(result):
        raise TypeError(f"the model returns a {type(result).__name__}, which holds no tensor")
    parts = list(map(result_value, result if isinstance(result, list) else tensors_in(result)))
    kind = jit.ListType(_common_type(parts))
    return insert_node(graph, "prim::ListConstruct", parts, kind).output()


def _plain_type(value: Value) -> Any:
    return jit.TensorType.get() if isinstance(value.type(), jit.TensorType) else value.type()


def _common_type(values: list[Value], if_empty: Any = jit.TensorType.get()) -> Any:  # noqa: B008
    types = list({str(kind): kind for kind in map(_plain_type, values)}.values()) or [if_empty]
    return types[0] if len(types) == 1 else jit.UnionType(types)


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in function takes its examples by position
        return []


def _tuple_like(example: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return example._make(parts) if hasattr(example, "_make") else tuple(parts)  # type: ignore[no-any-return]


def _copy(example: Any, memo: dict[int, Any]) -> Any:
    """A tensor that is given twice becomes two, since each is an input of its own."""
    if isinstance(example, torch.Tensor):
        return memo[id(example)].detach().requires_grad_(example.requires_grad)
    if isinstance(example, tuple):
        return _tuple_like(example, [_copy(part, memo) for part in example])
    if isinstance(example, list):
        return [_copy(part, memo) for part in example]
    if isinstance(example, Mapping):
        return {key: _copy(part, memo) for key, part in example.items()}
    return copy.deepcopy(example, memo)

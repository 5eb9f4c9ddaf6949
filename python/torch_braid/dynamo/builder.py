"""Writes a TorchScript graph, a node at a time."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch._C import Value

TENSOR = torch.TensorType.get()
BOOL = torch.BoolType.get()
INT = torch.IntType.get()
FLOAT = torch.FloatType.get()
SCALAR = torch.NumberType.get()

# TorchScript holds these as the numbers of c10's enumerations.
_ENUMERATORS: dict[Any, int] = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}


class ConversionError(RuntimeError):
    """The graph holds something that TorchScript cannot express."""


def type_of(example: Any) -> Any:
    for classes, script_type in (
        (torch.Tensor, TENSOR),
        ((bool, torch.SymBool), BOOL),
        ((int, torch.SymInt), INT),
        ((float, torch.SymFloat), FLOAT),
        (type(None), torch._C.NoneType.get()),
    ):
        if isinstance(example, classes):
            return script_type
    raise ConversionError(f"TorchScript has no type for a {type(example).__name__}")


class GraphBuilder:
    def __init__(self) -> None:
        self.graph: Any = torch._C.Graph()

    def add_input(self, name: str, example: Any) -> Value:
        return self.graph.addInput(re.sub(r"\W", "_", name)).setType(type_of(example))

    def value(self, operand: Any) -> Value:
        """The operand, or a constant for it if it is not a value of the graph yet."""
        if isinstance(operand, Value):
            return operand
        try:
            is_enumerator = isinstance(operand, (torch.layout, torch.memory_format))
            return self.graph.insertConstant(_ENUMERATORS[operand] if is_enumerator else operand)
        except (KeyError, RuntimeError, TypeError) as error:
            raise ConversionError(f"TorchScript has no constant for {operand!r}") from error

    def argument(self, operand: Any, wanted: Any) -> Value:
        """A value of the type that a schema asks for. FX converts as Python does, in silence."""
        if isinstance(wanted, torch.OptionalType) and operand is not None:
            wanted = wanted.getElementType()
        if isinstance(wanted, torch.ListType):
            items = operand if isinstance(operand, Sequence) else [operand]
            elements = [self.argument(item, wanted.getElementType()) for item in items]
            return self.emit("prim::ListConstruct", elements, [wanted]).output()
        python_type = {"bool": bool, "int": int, "float": float}.get(str(wanted))
        if python_type and isinstance(operand, (int, float)):
            return self.value(python_type(operand))
        return self.cast(self.value(operand), wanted)

    def cast(self, value: Value, wanted: Any) -> Value:
        """Converts one kind of number to another, and leaves any other value as it is."""
        held = value.type()
        if held == wanted or held not in (BOOL, INT, FLOAT, SCALAR):
            return value
        if wanted == SCALAR and held == BOOL:
            # ATen's scalars include bools, and TorchScript's do not. An int in place of the bool
            # would change the dtype of `mask + True`.
            return self.emit("prim::unchecked_cast", [value], [SCALAR]).output()
        if wanted == BOOL:
            return self.call("aten::ne", value, 0)
        if wanted in (INT, FLOAT):
            return self.call("aten::Int" if wanted == INT else "aten::Float", value)
        return value

    def call(self, kind: str, *operands: Any) -> Value:
        """Emits the overload of `kind` that takes the operands."""
        values = list(map(self.value, operands))
        try:
            return self.graph.insert(kind, values)
        except RuntimeError as error:
            types = ", ".join(str(value.type()) for value in values)
            raise ConversionError(f"TorchScript has no {kind}({types})") from error

    def emit(self, kind: str, operands: Sequence[Any], types: Sequence[Any]) -> Any:
        inputs = list(map(self.value, operands))
        node = self.graph.insertNode(self.graph.create(kind, inputs, len(types)))
        for output, script_type in zip(node.outputs(), types, strict=True):
            output.setType(script_type)
        return node

    def choose(self, condition: Any, if_true: Any, if_false: Any) -> Value:
        sides = self.value(if_true), self.value(if_false)
        branch = self.emit("prim::If", [condition], [sides[0].type()])
        for side in sides:
            branch.addBlock().registerOutput(side)
        return branch.output()

    def require(self, condition: Any, message: str) -> None:
        branch = self.emit("prim::If", [condition], [])
        branch.addBlock()
        with self.graph.insert_point_guard(branch.addBlock()):
            self.emit("prim::RaiseException", [message, None], [])

    def tuple_of(self, values: Sequence[Value]) -> Value:
        tuple_type = torch.TupleType([value.type() for value in values])
        return self.emit("prim::TupleConstruct", values, [tuple_type]).output()

    def finish(self, output: Value) -> Any:
        """A ScriptFunction that returns the output."""
        self.graph.registerOutput(output)
        return torch._C._create_function_from_graph("forward", self.graph)

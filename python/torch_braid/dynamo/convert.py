"""Converts an FX graph of ATen operators into a TorchScript graph, node for node.

Nothing is run or traced, so symbolic sizes stay values of the graph.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._C import Value
from torch._ops import OpOverload

aten = torch.ops.aten

# Python's operators on symbolic sizes, and TorchScript's for the same arithmetic.
_SCALAR_KINDS: dict[Callable[..., Any], str] = {
    **{
        getattr(operator, name): name
        for name in ("add", "sub", "mul", "neg", "floordiv", "eq", "ne", "lt", "le", "gt", "ge")
    },
    operator.truediv: "div",
    operator.mod: "remainder",
    operator.pow: "pow",
    operator.abs: "abs",
    operator.and_: "__and__",
    operator.or_: "__or__",
    operator.not_: "__not__",
    math.ceil: "ceil",
    math.floor: "floor",
    math.trunc: "Int",
    torch.sym_float: "Float",
    torch.sym_int: "Int",
    torch.sym_max: "max",
    torch.sym_min: "min",
    torch.sym_not: "__not__",
    torch.sym_sqrt: "sqrt",  # type: ignore[attr-defined]
    aten.sym_size.int: "size",
    aten.sym_stride.int: "stride",
    aten.sym_numel.default: "numel",
    aten.sym_storage_offset.default: "storage_offset",
    aten._local_scalar_dense.default: "item",
    aten.item.default: "item",
}

# Notes for torch's own compilers, which do nothing at run time.
_ANNOTATIONS = {
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
}

# TorchScript holds these as the numbers of c10's enumerations.
_ENUMERATORS: dict[Any, int] = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}

_TENSOR = torch.TensorType.get()


class ConversionError(RuntimeError):
    """The graph holds something that TorchScript cannot express."""


def _type_of(example: Any) -> Any:
    for classes, script_type in (
        (torch.Tensor, _TENSOR),
        ((bool, torch.SymBool), torch.BoolType.get()),
        ((int, torch.SymInt), torch.IntType.get()),
        ((float, torch.SymFloat), torch.FloatType.get()),
        (type(None), torch._C.NoneType.get()),
    ):
        if isinstance(example, classes):
            return script_type
    raise ConversionError(f"TorchScript has no type for a {type(example).__name__}")


def _example(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def _is_number(argument: Any) -> bool:
    return isinstance(_example(argument), torch.types.py_sym_types + (int, float, complex))


def _bind(node: fx.Node, schema: Any) -> list[Any]:
    """The node's arguments in the schema's order, with its defaults filled in."""
    rest = schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


class GraphBuilder:
    def __init__(self) -> None:
        self.graph: Any = torch._C.Graph()

    def add_input(self, node: fx.Node) -> Value:
        value = self.graph.addInput(re.sub(r"\W", "_", node.name))
        return value.setType(_type_of(node.meta.get("val")))

    def constant(self, value: Any) -> Value:
        try:
            is_enumerator = isinstance(value, (torch.layout, torch.memory_format))
            return self.graph.insertConstant(_ENUMERATORS[value] if is_enumerator else value)
        except (KeyError, RuntimeError, TypeError) as error:
            raise ConversionError(f"TorchScript has no constant for {value!r}") from error

    def call(self, kind: str, *arguments: Any) -> Value:
        """Emits the overload of `aten::kind` that takes the arguments, values or numbers."""
        values = [each if isinstance(each, Value) else self.constant(each) for each in arguments]
        return self.graph.insert(f"aten::{kind}", values)

    def emit(self, kind: str, inputs: Sequence[Value], types: Sequence[Any]) -> Any:
        node = self.graph.insertNode(self.graph.create(kind, list(inputs), len(types)))
        for output, script_type in zip(node.outputs(), types, strict=True):
            output.setType(script_type)
        return node

    def require(self, condition: Value, message: str) -> None:
        branch = self.emit("prim::If", [condition], [])
        branch.addBlock()
        with self.graph.insert_point_guard(branch.addBlock()):
            self.emit("prim::RaiseException", [self.constant(message), self.constant(None)], [])

    def inline(self, module: fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
        """Emits the module's nodes and returns its outputs."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                attribute = operator.attrgetter(node.target)(module)
                is_graph = isinstance(attribute, fx.GraphModule)
                values[node] = attribute if is_graph else self.constant(attribute.detach())
            elif node.op == "call_function":
                values[node] = self._convert(node, values)
            elif node.op == "output":
                outputs = node.args[0] if isinstance(node.args[0], Sequence) else [node.args[0]]
                return [self._value(output, None, values) for output in outputs]
            elif node.op != "placeholder":
                raise ConversionError(f"{node.format_node()} is not an ATen operator")
        raise ConversionError("the graph has no output")

    def finish(self, outputs: Sequence[Value]) -> Any:
        """A ScriptFunction that returns the outputs as a tuple."""
        tuple_type = torch.TupleType([output.type() for output in outputs])
        self.graph.registerOutput(self.emit("prim::TupleConstruct", outputs, [tuple_type]).output())
        return torch._C._create_function_from_graph("forward", self.graph)

    def _value(self, argument: Any, wanted: Any, values: dict[fx.Node, Any]) -> Value:
        if isinstance(argument, fx.Node):
            return values[argument]
        if isinstance(wanted, torch.OptionalType) and argument is not None:
            wanted = wanted.getElementType()
        if isinstance(wanted, torch.ListType):
            element = wanted.getElementType()
            items = argument if isinstance(argument, Sequence) else [argument]
            elements = [self._value(item, element, values) for item in items]
            return self.emit("prim::ListConstruct", elements, [wanted]).output()
        if isinstance(wanted, torch.FloatType):
            argument = float(argument)
        elif isinstance(wanted, torch.BoolType):
            argument = bool(argument)
        return self.constant(argument)

    def _convert(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        target: Any = node.target
        if target in _ANNOTATIONS:
            return None
        if target is operator.getitem:
            return values[node.all_input_nodes[0]][node.args[1]]
        if target in _SCALAR_KINDS:
            arguments = [self._value(argument, None, values) for argument in node.args]
            return self._as_declared(self.call(_SCALAR_KINDS[target], *arguments), node)
        if target is aten._assert_scalar.default:
            return self.require(self._value(node.args[0], None, values), str(node.args[1]))
        if isinstance(target, OpOverload):
            return self._convert_operator(node, target._schema, values)
        if target is torch.ops.higher_order.cond:
            return self._convert_cond(node, values)
        if target is torch.ops.higher_order.wrap_with_set_grad_enabled:
            _, body, *operands = fx.map_arg(node.args, values.__getitem__)
            return self.inline(body, operands)  # type: ignore[arg-type]
        raise ConversionError(f"{getattr(target, '__name__', target)} has no TorchScript form")

    def _as_declared(self, number: Value, node: fx.Node) -> Value:
        declared = _type_of(node.meta["val"])
        if number.type() == declared:
            return number
        if isinstance(declared, torch.BoolType):
            return self.call("Bool", self.call("Int", number))
        return self.call("Int" if isinstance(declared, torch.IntType) else "Float", number)

    def _convert_operator(self, node: fx.Node, schema: Any, values: dict[fx.Node, Any]) -> Any:
        arguments = _bind(node, schema)
        formals = [formal.type for formal in schema.arguments]
        inputs = [self._value(*pair, values) for pair in zip(arguments, formals, strict=True)]
        for index, argument in enumerate(arguments):
            if formals[index] == _TENSOR and _is_number(argument):
                inputs[index] = self._number_operand(node, index, inputs)
        outputs = list(self.emit(schema.name, inputs, [r.type for r in schema.returns]).outputs())
        if len(outputs) != 1:
            return outputs
        if isinstance(examples := node.meta.get("val"), Sequence):
            return list(
                self.emit("prim::ListUnpack", outputs, list(map(_type_of, examples))).outputs()
            )
        return outputs[0]

    def _number_operand(self, node: fx.Node, index: int, inputs: Sequence[Value]) -> Value:
        """FX passes numbers for tensors. TorchScript needs another overload or a real tensor."""
        operator_: Any = node.target
        sibling = operator_._overloadname.replace("Tensor", "Scalar")
        if (
            index == 1
            and sibling.startswith("Scalar")
            and hasattr(operator_.overloadpacket, sibling)
        ):
            return inputs[index]
        number = _example(node.args[index])
        tensors = [e for e in map(_example, node.args) if isinstance(e, torch.Tensor)]
        dtype = torch.result_type(tensors[0], number) if tensors else node.meta["val"].dtype
        options = [self.constant(option) for option in (dtype, None, None, None)]
        return self.emit("aten::scalar_tensor", [inputs[index], *options], [_TENSOR]).output()

    def _convert_cond(self, node: fx.Node, values: dict[fx.Node, Any]) -> list[Value]:
        arguments: Any = fx.map_arg(node.args, values.__getitem__)
        condition, if_true, if_false, operands = arguments
        if condition.type() == _TENSOR:
            condition = self.call("Bool", condition)
        branch = self.emit("prim::If", [condition], list(map(_type_of, node.meta["val"])))
        for body in (if_true, if_false):
            block = branch.addBlock()
            with self.graph.insert_point_guard(block):
                for output in self.inline(body, operands):
                    block.registerOutput(output)
        return list(branch.outputs())


def to_script_function(module: fx.GraphModule) -> Any:
    """A ScriptFunction with the module's inputs, which returns its outputs as a tuple."""
    builder = GraphBuilder()
    inputs = [builder.add_input(node) for node in module.graph.find_nodes(op="placeholder")]
    return builder.finish(builder.inline(module, inputs))

"""Converts an FX graph of ATen operators into a TorchScript graph, node for node.

Symbolic sizes stay values of the graph, computed from its inputs.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._C import Value
from torch._ops import OpOverload

from torch_braid._native import _C
from torch_braid.dynamo import arithmetic
from torch_braid.dynamo.builder import BOOL, SCALAR, TENSOR, ConversionError, GraphBuilder, type_of
from torch_braid.dynamo.retrace import WRAPPERS, retrace

aten = torch.ops.aten
higher_order = torch.ops.higher_order

# Notes for torch's own compilers. The checks of these ranges are nodes of their own.
_ANNOTATIONS = {aten.sym_constrain_range.default, aten.sym_constrain_range_for_size.default}


def _example(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def _is_number(argument: Any) -> bool:
    return isinstance(_example(argument), torch.types.py_sym_types + (int, float, complex))


def _layer_of(node: fx.Node) -> str:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return paths[-1] if paths else ""


def bind_arguments(node: fx.Node, schema: Any) -> list[Any]:
    """The node's arguments in the schema's order, with its defaults filled in."""
    rest = schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def inline(builder: GraphBuilder, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
    """Emits the module's nodes. Returns its outputs, as values or as Python's constants."""
    return _Converter(builder, module, inputs).run()


class _Converter:
    def __init__(self, builder: GraphBuilder, module: fx.GraphModule, inputs: Sequence[Any]):
        self.builder = builder
        self.module = module
        self.values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))

    def run(self) -> Any:
        for node in self.module.graph.nodes:
            if node.op == "get_attr":
                self.values[node] = self._attribute(node.target)
            elif node.op == "call_function":
                outer = _C.swap_layer(self.builder.graph, _layer_of(node))
                self.values[node] = self._call(node)
                _C.swap_layer(self.builder.graph, outer)
            elif node.op == "output":
                return self._look_up(node.args[0])
            elif node.op != "placeholder":
                raise ConversionError(f"{node.format_node()} is not an ATen operator")
        raise ConversionError("the graph has no output")

    def _look_up(self, arguments: Any) -> Any:
        return fx.map_arg(arguments, self.values.__getitem__)

    def _attribute(self, name: str) -> Any:
        attribute = operator.attrgetter(name)(self.module)
        return self.builder.value(attribute.detach()) if torch.is_tensor(attribute) else attribute

    def _call(self, node: fx.Node) -> Any:
        target: Any = node.target
        arguments, keywords = self._look_up((node.args, node.kwargs))
        if target in _ANNOTATIONS:
            return None
        if target is operator.getitem:
            return arguments[0][arguments[1]]
        if target in arithmetic.RULES:
            number = arithmetic.RULES[target](self.builder, *arguments, **keywords)
            is_declared = _example(node) is not None
            return self.builder.cast(number, type_of(_example(node))) if is_declared else number
        if target is aten._assert_scalar.default:
            return self.builder.require(self.builder.argument(arguments[0], BOOL), arguments[1])
        if target is aten._assert_tensor_metadata.default:
            return self._require_dtype(node)
        if target is torch.ops.prims.convert_element_type.default:
            return self.builder.call("aten::to", *arguments)
        if isinstance(target, OpOverload):
            return self._operator(node, target._schema)
        if target in WRAPPERS:
            return self._wrapper(node)
        if target is higher_order.cond:
            return self._cond(node, *arguments)
        if target is higher_order.invoke_subgraph:
            return inline(self.builder, arguments[0], arguments[2:])
        if target is higher_order.wrap_with_set_grad_enabled:
            return self._grad_block(*arguments)
        raise ConversionError(f"{getattr(target, '__name__', target)} has no TorchScript form")

    def _require_dtype(self, node: fx.Node) -> None:
        """Export notes the dtype ahead of each conversion, and may then drop the conversion."""
        tensor, _, _, dtype, *_ = bind_arguments(node, aten._assert_tensor_metadata.default._schema)
        still_converts = getattr(node.next.target, "overloadpacket", None) is aten.to
        if dtype is not None and not still_converts:
            actual = self.builder.call("prim::dtype", self.values[tensor])
            holds = self.builder.call("aten::eq", actual, dtype)
            self.builder.require(holds, f"{tensor.name} was exported as {dtype}")

    def _operator(self, node: fx.Node, schema: Any) -> Any:
        inputs = []
        for index, argument in enumerate(bind_arguments(node, schema)):
            wanted = schema.arguments[index].type
            if wanted == TENSOR and _is_number(argument):
                inputs.append(self._number_for_tensor(node, index, argument))
            else:
                inputs.append(self.builder.argument(self._look_up(argument), wanted))
        call = self.builder.emit(schema.name, inputs, [result.type for result in schema.returns])
        if call.schema() == "(no schema)":
            raise ConversionError(f"TorchScript has no {node.target} for these arguments")
        outputs = list(call.outputs())
        if len(outputs) != 1:
            return outputs or None
        if isinstance(examples := _example(node), Sequence):
            types = list(map(type_of, examples))
            return list(self.builder.emit("prim::ListUnpack", outputs, types).outputs())
        return outputs[0]

    def _number_for_tensor(self, node: fx.Node, index: int, argument: Any) -> Value:
        """FX passes numbers for tensors. TorchScript needs another overload or a real tensor."""
        scalar = self.builder.argument(self._look_up(argument), SCALAR)
        target: Any = node.target
        sibling = target._overloadname.replace("Tensor", "Scalar")
        if index == 1 and sibling.startswith("Scalar") and hasattr(target.overloadpacket, sibling):
            return scalar
        tensors = [example for example in map(_example, node.args) if torch.is_tensor(example)]
        # Only the number's kind matters, and asking with a symbolic one would fix its value.
        like = {"bool": True, "int": 1, "float": 1.0}[str(type_of(_example(argument)))]
        dtype = torch.result_type(tensors[0], like) if tensors else _example(node).dtype
        inputs = [scalar, dtype, None, None, None]
        return self.builder.emit("aten::scalar_tensor", inputs, [TENSOR]).output()

    def _wrapper(self, node: fx.Node) -> Any:
        if node.target is higher_order.wrap_with_autocast:
            # No TorchScript operator turns the caller's autocast off for the length of a block.
            is_off = self.builder.call(
                "aten::__not__", self.builder.call("aten::is_autocast_cpu_enabled")
            )
            self.builder.require(is_off, "a program with autocast blocks cannot run under autocast")
        module, operands = retrace(node, self.values.__getitem__)
        return inline(self.builder, module, self._look_up(operands))

    def _cond(
        self, node: fx.Node, condition: Any, if_true: Any, if_false: Any, operands: Any
    ) -> list[Value]:
        condition = self.builder.value(condition)
        if condition.type() == TENSOR:
            condition = self.builder.call("aten::Bool", condition)
        branch = self.builder.emit("prim::If", [condition], list(map(type_of, _example(node))))
        for body in (if_true, if_false):
            block = branch.addBlock()
            with self.builder.graph.insert_point_guard(block):
                for output in inline(self.builder, body, operands):
                    block.registerOutput(self.builder.value(output))
        return list(branch.outputs())

    def _grad_block(self, is_enabled: bool, body: fx.GraphModule, *operands: Any) -> Any:
        def detach(output: Any) -> Any:
            is_tensor = isinstance(output, Value) and output.type() == TENSOR
            return self.builder.call("aten::detach", output) if is_tensor else output

        outputs = inline(self.builder, body, operands)
        return outputs if is_enabled else fx.node.map_aggregate(outputs, detach)


def to_script_function(module: fx.GraphModule) -> Any:
    """A ScriptFunction with the module's inputs, which returns its outputs as a tuple."""
    builder = GraphBuilder()
    placeholders = module.graph.find_nodes(op="placeholder")
    inputs = [builder.add_input(node.name, _example(node)) for node in placeholders]
    outputs = list(map(builder.value, inline(builder, module, inputs)))
    return builder.finish(builder.tuple_of(outputs))

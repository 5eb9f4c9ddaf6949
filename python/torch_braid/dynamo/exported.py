"""Turns a torch.export program into a script module, without running or tracing it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._C import Value
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.jit import _recursive
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torch_braid import torchscript
from torch_braid.dynamo.builder import TENSOR, ConversionError, GraphBuilder
from torch_braid.dynamo.convert import bind_arguments, inline
from torch_braid.dynamo.guards import require_assumptions
from torch_braid.dynamo.outputs import arrange

_STATE_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def _viewed_inputs(result: Any) -> Iterator[fx.Node]:
    """The placeholders whose memory the result may share."""
    pending, seen = [result], set()
    while pending:
        node = pending.pop()
        if not isinstance(node, fx.Node) or node in seen:
            continue
        seen.add(node)
        if node.op == "placeholder":
            yield node
        elif isinstance(node.target, OpOverload):
            schema = node.target._schema
            pairs = zip(schema.arguments, bind_arguments(node, schema), strict=True)
            pending += [argument for parameter, argument in pairs if parameter.alias_info]
        else:
            pending += node.all_input_nodes


def _write_back(
    builder: GraphBuilder,
    program: ExportedProgram,
    inputs: Mapping[fx.Node, Any],
    results: Sequence[Any],
) -> list[Any]:
    """A functional program returns the new contents of what it writes. Gives its other results."""
    signature = program.graph_signature
    specs = zip(signature.input_specs, inputs, strict=True)
    by_name = {spec.target or node.name: node for spec, node in specs}
    targets = [
        None if spec.kind == OutputKind.USER_OUTPUT else by_name[spec.target]
        for spec in signature.output_specs
    ]
    # A result may be the old contents of a written tensor, as in a delay line. Keep those first.
    kept = []
    for result, node in zip(results, program.graph.output_node().args[0], strict=True):  # type: ignore[arg-type]
        is_tensor = isinstance(result, Value) and result.type() == TENSOR
        is_overwritten = is_tensor and any(source in targets for source in _viewed_inputs(node))
        kept.append(builder.call("aten::clone", result) if is_overwritten else result)
    for target, result in zip(targets, kept, strict=True):
        if target is not None:
            builder.call("aten::copy_", inputs[target], result)
    return [result for target, result in zip(targets, kept, strict=True) if target is None]


def _module_around(function: Any, state: Mapping[str, torch.Tensor]) -> torchscript.ScriptModule:
    """A module whose `forward` is the function, with its buffers as the inputs of their names."""
    holder = torch.nn.Module().eval()
    for name, tensor in state.items():
        holder.register_buffer(name, tensor)
    module = _recursive.create_script_module(holder, lambda _: (), share_types=False)

    inputs = {argument.name: argument.type for argument in function.schema.arguments}
    parameters = "".join(f", {name}: {type}" for name, type in inputs.items() if name not in state)
    arguments = ", ".join(f"self.{name}" if name in state else name for name in inputs)
    source = f"def forward(self{parameters}):\n  return exported_program({arguments})\n"
    names = {"exported_program": function, "Tensor": torch.Tensor}
    module._c._define(module._concrete_type, source, names.get)

    # The call does not keep the function alive, and torch's inliner would also rewrite its ops.
    graph = module.forward.graph
    call = graph.findNode("prim::CallFunction")
    callee, *operands = call.inputs()
    with graph.insert_point_guard(call):
        (result,) = graph.insertGraph(function.graph, operands)
    call.output().replaceAllUsesWith(result)
    call.destroy()
    callee.node().destroy()
    return module


def as_script_module(program: ExportedProgram) -> torchscript.ScriptModule:
    """A module that shares the program's state, and takes the inputs that are not constants."""
    if any(map(is_traceable_wrapper_subclass, program.state_dict.values())):
        program = program.run_decompositions({})  # which takes quantised weights apart
    builder = GraphBuilder()
    tensors = {**program.state_dict, **program.constants}
    state: dict[str, torch.Tensor] = {}
    inputs: dict[fx.Node, Any] = {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        example = node.meta["val"]
        if spec.kind in _STATE_KINDS:
            state[node.name] = tensors[spec.target].detach()  # type: ignore[index]
        elif spec.kind != InputKind.USER_INPUT:
            raise ConversionError(f"input {node.name} is a {spec.kind.name.lower()}")
        varies = isinstance(example, (torch.Tensor, *torch.types.py_sym_types))
        inputs[node] = builder.add_input(node.name, example) if varies else example

    require_assumptions(builder, program, {n: v for n, v in inputs.items() if n.name not in state})
    results = inline(builder, program.graph_module, list(inputs.values()))
    outputs = _write_back(builder, program, inputs, results)
    output = arrange(builder, program.call_spec.out_spec, outputs)  # type: ignore[arg-type]
    return _module_around(builder.finish(output), state)

"""Turns a torch.export program into a module that `compile` can trace."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._C import Value
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_leaves, tree_unflatten

from torch_braid.dynamo.convert import ConversionError, GraphBuilder


def _require_exported_shape(
    builder: GraphBuilder, value: Value, example: torch.Tensor, program: ExportedProgram
) -> None:
    """A program has its static sizes baked in, and would be silently wrong for other ones."""
    name = value.debugName()
    has_rank = builder.call("eq", builder.call("dim", value), example.dim())
    builder.require(has_rank, f"input {name} was exported with {example.dim()} dimensions")
    for dim, size in enumerate(example.shape):
        for comparison, limit, words in _size_limits(size, program):
            holds = builder.call(comparison, builder.call("size", value, dim), limit)
            builder.require(holds, f"dimension {dim} of input {name} must be {words}{limit}")


def _size_limits(size: Any, program: ExportedProgram) -> Iterator[tuple[str, int, str]]:
    if isinstance(size, int) or size.node.expr.is_number:
        yield "eq", int(size), ""
    elif limits := program.range_constraints.get(size.node.expr):
        if limits.lower > 2:  # export assumes 2, but its programs take 0 and 1
            yield "ge", int(limits.lower), "at least "
        if limits.upper.is_Integer:
            yield "le", int(limits.upper), "at most "


def _to_script_function(program: ExportedProgram) -> Any:
    """Takes the state and then the user's tensors, and writes its mutations back to them."""
    builder = GraphBuilder()
    signature = program.graph_signature
    placeholders = program.graph.find_nodes(op="placeholder")
    inputs: dict[str | None, Value] = {}
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        example = node.meta["val"]
        if isinstance(example, torch.Tensor):
            inputs[spec.target or node.name] = value = builder.add_input(node)
            if spec.kind == InputKind.USER_INPUT:
                _require_exported_shape(builder, value, example, program)
        elif (
            isinstance(example, (torch.SymInt, torch.SymFloat)) or spec.kind != InputKind.USER_INPUT
        ):
            raise ConversionError(f"input {node.name} is neither a tensor nor a constant")
        else:
            inputs[node.name] = builder.constant(example)

    outputs = []
    results = builder.inline(program.graph_module, list(inputs.values()))
    for result, output_spec in zip(results, signature.output_specs, strict=True):
        if output_spec.kind == OutputKind.USER_OUTPUT:
            outputs.append(result)
        else:
            builder.call("copy_", inputs[output_spec.target], result)
    return builder.finish(outputs)


class _ExportedModule(torch.nn.Module):
    """Tracing inlines the script function that this calls, so dynamic sizes stay dynamic."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        function = _to_script_function(program)
        self.run = lambda *tensors: function(*tensors)  # copies of the module share a closure
        self.arrange = lambda outputs: tree_unflatten(outputs, program.call_spec.out_spec)
        state = {**program.state_dict, **program.constants}
        specs = program.graph_signature.input_specs
        targets = [spec.target for spec in specs if spec.kind != InputKind.USER_INPUT]
        for index, target in enumerate(targets):
            self.register_buffer(f"state_{index}", state[target].detach())  # type: ignore[index]
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> Any:
        state = [buffer for _, buffer in self.named_buffers(remove_duplicate=False)]
        return self.arrange(list(self.run(*state, *tensors)))


def as_traceable(
    program: ExportedProgram, examples: Any
) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    """A module that takes the program's tensors by position, and examples of those."""
    leaves = tree_leaves(examples) or tree_leaves(program.example_inputs)
    return _ExportedModule(program), tuple(x for x in leaves if isinstance(x, torch.Tensor))

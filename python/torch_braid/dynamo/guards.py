"""Checks that a call meets what export assumed. Otherwise the program would be silently wrong.

Export keeps its assumptions in two places. The shapes of the inputs' examples give ranks, static
sizes, ranges and the sizes that depend on each other. The conditions that the model's Python code
tested are Python source, such as `L['x'].size()[0] % 4 == 0`, which also survives saving.
"""

import ast
import collections
import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch._C import Value
from torch.export import ExportedProgram
from torch.utils._pytree import tree_unflatten
from torch.utils._sympy.printers import PythonPrinter

from torch_braid.dynamo.arithmetic import RULES
from torch_braid.dynamo.builder import ConversionError, GraphBuilder

_OPERATORS: dict[type[ast.AST], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitXor: operator.xor,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_GLOBALS = {"math": math, "torch": torch, "inf": math.inf} | {
    function.__name__: function for function in (abs, float, int, max, min, round)
}


def _emit_source(builder: GraphBuilder, source: str, names: Mapping[str, Any]) -> Any:
    """Emits a Python expression on sizes. Its source may come from a file, so it is never run."""

    def apply(function: Any, *operands: ast.expr) -> Value:
        return RULES[function](builder, *map(emit, operands))

    def emit(expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return names[name] if name in names else _GLOBALS[name]
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size" | "stride" as name)), dim):
                return builder.call(f"aten::{name}", emit(tensor), emit(dim))
            case ast.Call(ast.Attribute(tensor, "storage_offset")):
                return builder.call("aten::storage_offset", emit(tensor))
            case ast.Subscript(container, key):
                return emit(container)[emit(key)]
            case ast.Attribute(owner, name):
                return getattr(emit(owner), name)
            case ast.Call(function, operands):
                return apply(emit(function), *operands)
            case ast.UnaryOp(op, operand):
                return apply(_OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return apply(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return apply(_OPERATORS[type(op)], *operands)
            case ast.IfExp(condition, if_true, if_false):
                return apply(torch.sym_ite, condition, if_true, if_false)
        raise KeyError(ast.unparse(expression))

    try:
        return emit(ast.parse(source, mode="eval").body)
    except (AttributeError, LookupError, TypeError) as error:
        raise ConversionError(f"TorchScript cannot check the guard {source}") from error


def _sizes(builder: GraphBuilder, node: fx.Node, value: Value) -> Iterator[tuple[str, Value, Any]]:
    """Each size that an input brings: its description, its value and its symbolic expression."""

    def expression(size: Any) -> Any:
        return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)

    example = node.meta["val"]
    if isinstance(example, torch.SymInt):
        yield f"input {node.name}", value, expression(example)
    elif isinstance(example, torch.Tensor):
        has_rank = builder.call("aten::eq", builder.call("aten::dim", value), example.dim())
        builder.require(has_rank, f"input {node.name} was exported with {example.dim()} dimensions")
        for dim, size in enumerate(example.shape):
            actual = builder.call("aten::size", value, dim)
            yield f"dimension {dim} of input {node.name}", actual, expression(size)


def _require_shapes(
    builder: GraphBuilder, program: ExportedProgram, inputs: Mapping[fx.Node, Any]
) -> None:
    sizes = [size for node, value in inputs.items() for size in _sizes(builder, node, value)]
    symbols: dict[str, Value] = {}
    origins: dict[Any, sympy.Symbol] = {}  # for the messages
    for name, actual, size in sorted(sizes, key=lambda each: not each[2].is_Symbol):
        if limits := program.range_constraints.get(size):
            if limits.lower > 2:  # export assumes 2, but its programs take 0 and 1
                holds = builder.call("aten::ge", actual, int(limits.lower))
                builder.require(holds, f"{name} must be at least {limits.lower}")
            if limits.upper.is_Integer:
                holds = builder.call("aten::le", actual, int(limits.upper))
                builder.require(holds, f"{name} must be at most {limits.upper}")
        if unknown := [symbol for symbol in size.free_symbols if symbol.name not in symbols]:
            if size.is_Symbol:
                symbols[size.name], origins[size] = actual, sympy.Symbol(name)
                continue
            # A derived dimension is a * root + b, and no input need have the root as a size.
            root = unknown[0]
            b, a = size.subs(root, 0), size.coeff(root)
            if not (a.is_Integer and b.is_Integer and a * root + b == size):
                raise ConversionError(f"no input gives {root}, on which {name} depends")
            symbols[root.name] = _emit_source(builder, f"(n - {b}) // {a}", {"n": actual})
            origins[root] = sympy.Symbol("n")
        wanted = _emit_source(builder, PythonPrinter().doprint(size), symbols)
        holds = builder.call("aten::eq", actual, wanted)
        builder.require(holds, f"{name} must be {size.xreplace(origins)}")


def _arguments_by_name(program: ExportedProgram, leaves: Sequence[Any]) -> Mapping[str, Any]:
    """The `L` of a guard's source: the arguments of the model's `forward`."""
    arguments, keywords = tree_unflatten(leaves, program.call_spec.in_spec)  # type: ignore[arg-type]
    signature = program.module_call_graph[0].signature
    names = (signature and signature.forward_arg_names) or []
    # Export names the parts of `*args` args_0, args_1 and so on, and does not name `**kwargs`.
    named: dict[str, Any] = collections.defaultdict(lambda: keywords)
    for name, argument in zip(names, arguments, strict=False):
        if (part := re.fullmatch(r"(.+)_(\d+)", name)) and part[1] not in names:
            named.setdefault(part[1], {})[int(part[2])] = argument
        named[name] = argument
    named.update(keywords, flat_args=leaves)
    return named


def require_assumptions(
    builder: GraphBuilder, program: ExportedProgram, inputs: Mapping[fx.Node, Any]
) -> None:
    """`inputs` has the value of each placeholder that the caller gives, in their order."""
    _require_shapes(builder, program, inputs)
    for guard in dict.fromkeys(program._guards_code):
        names = {"L": _arguments_by_name(program, list(inputs.values()))}
        condition = re.sub(r"L\['(\w+)'\]", r"\1", ast.unparse(ast.parse(guard)))
        message = f"the program was exported for inputs where {condition}"
        builder.require(_emit_source(builder, guard, names), message)

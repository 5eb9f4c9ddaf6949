"""Spells out torch's wrappers round operators, by tracing what they do on fake tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode
from torch._higher_order_ops import auto_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
higher_order = torch.ops.higher_order


# Torch wraps a custom operator that writes tensors, and runs it on copies of them. It would copy
# by absolute offsets into the example's storage, which are wrong for another view. So copy here.


def _on_copies(op: Any, **arguments: Any) -> Any:
    for name in auto_functionalize.get_mutable_args(op)[0]:
        arguments[name] = tree_map_only(torch.Tensor, torch.clone, arguments[name])
    return auto_functionalize.auto_functionalized_dense(op, (), **arguments)


def _on_copies_of_bases(op: Any, _all_bases: Sequence[Any], **arguments: Any) -> Any:
    """The written arguments are views of the bases. Some are given by strides and an offset."""
    by_offset = {
        arguments[name.removesuffix("storage_offset") + "base_index"]
        for name in arguments
        if name.startswith("_") and name.endswith("_storage_offset")
    }
    keeps_layout = tuple(
        index
        for index in by_offset
        if not (_all_bases[index].is_contiguous() and _all_bases[index].storage_offset() == 0)
    )
    bases = [
        base if base is None or index in keeps_layout else base.clone()
        for index, base in enumerate(_all_bases)
    ]
    dense = auto_functionalize.auto_functionalized_v2_dense
    return dense(op, keeps_layout, _all_bases=bases, **arguments)


# Each wrapper, and its meaning as a function of the same arguments.
WRAPPERS: dict[Any, Callable[..., Any]] = {
    higher_order.auto_functionalized: _on_copies,
    higher_order.auto_functionalized_v2: _on_copies_of_bases,
    higher_order.wrap_with_autocast: higher_order.wrap_with_autocast,  # the trace has its casts
}


def retrace(node: fx.Node, known: Callable[[fx.Node], Any]) -> tuple[fx.GraphModule, list[fx.Node]]:
    """A graph of plain operators that does what the node does, and the nodes that are its inputs.

    `known` gives the subgraph that a node names.
    """
    operands = [n for n in node.all_input_nodes if not isinstance(known(n), fx.GraphModule)]

    def run(*values: Any) -> Any:
        given = dict(zip(operands, values, strict=True))
        arguments, keywords = fx.map_arg(
            (node.args, node.kwargs), lambda n: given[n] if n in given else known(n)
        )
        return WRAPPERS[node.target](*arguments, **keywords)

    examples = [operand.meta["val"] for operand in operands]
    fake_mode: Any = detect_fake_mode(tree_leaves([examples, node.meta["val"]]))
    with fake_mode, torch.no_grad():
        module = make_fx(run)(*examples)
    # Tracing turns a reshape into a view if the example's strides allow it, and a call's may not.
    for view in module.graph.find_nodes(op="call_function", target=aten.view.default):
        view.target = aten.reshape.default
    return module, operands

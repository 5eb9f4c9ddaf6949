"""Gives AOTAutograd's internal operators back their public names, which Braid's table lowers.

Many of them return extra tensors for the backward pass. Those must be unused for a renaming.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten

Rewrite = Callable[..., tuple[Any, ...]]  # from an operator's arguments to another, and its own


def _attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, ...]:
    is_grouped = query.meta["val"].size(1) != key.meta["val"].size(1)
    arguments = query, key, value, attn_mask, dropout_p, is_causal, scale, bool(is_grouped)
    return aten.scaled_dot_product_attention.default, *arguments


def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> tuple[Any, ...]:
    return aten.batch_norm.default, x, weight, bias, mean, variance, False, momentum, eps, False


def _group_norm(x: Any, weight: Any, bias: Any, *sizes_groups_eps: Any) -> tuple[Any, ...]:
    groups, eps = sizes_groups_eps[-2:]
    return aten.group_norm.default, x, groups, weight, bias, eps


_FIRST_OUTPUT: dict[Any, Rewrite] = {
    aten._scaled_dot_product_flash_attention_for_cpu.default: _attention,
    aten._native_batch_norm_legit_no_training.default: _batch_norm,
    aten.native_group_norm.default: _group_norm,
    aten.native_layer_norm.default: lambda *arguments: (aten.layer_norm.default, *arguments),
    aten.max_pool2d_with_indices.default: lambda *arguments: (aten.max_pool2d.default, *arguments),
    aten.max_pool3d_with_indices.default: lambda *arguments: (aten.max_pool3d.default, *arguments),
}
_SYNONYMS: dict[Any, Rewrite] = {
    aten._softmax.default: lambda x, dim, _: (aten.softmax.int, x, dim),
    aten._log_softmax.default: lambda x, dim, _: (aten.log_softmax.int, x, dim),
    aten._unsafe_view.default: lambda x, sizes: (aten.reshape.default, x, sizes),
    aten.lift_fresh_copy.default: lambda x: (aten.clone.default, x),
    torch.ops.prims.convert_element_type.default: lambda x, dtype: (aten.to.dtype, x, dtype),
}

RECOMPOSED_FOR_INFERENCE = frozenset(_FIRST_OUTPUT)
ALWAYS_RECOMPOSED = frozenset(_SYNONYMS)


def _rename(node: fx.Node, rewrite: Rewrite) -> None:
    node.target, *arguments = rewrite(*node.args, **node.kwargs)
    node.args, node.kwargs = tuple(arguments), {}


def recompose(module: fx.GraphModule) -> None:
    """Rewrites the graph alone. The module's generated code stays as it was."""
    for node in list(module.graph.nodes):
        if node.target in _SYNONYMS:
            _rename(node, _SYNONYMS[node.target])
        elif node.target in _FIRST_OUTPUT:
            parts = list(node.users)
            if all(p.target is operator.getitem and (p.args[1] == 0 or not p.users) for p in parts):
                _rename(node, _FIRST_OUTPUT[node.target])
                node.meta["val"] = node.meta["val"][0]
                for part in parts:
                    part.replace_all_uses_with(node)
                    module.graph.erase_node(part)

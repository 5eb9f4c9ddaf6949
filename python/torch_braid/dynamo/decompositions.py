"""Spells the operators that Braid's table lacks, chiefly backward ones, in those that it has."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions

import torch_braid

aten = torch.ops.aten

# Torch's core set leaves these whole.
_BEYOND_CORE = [
    aten._native_batch_norm_legit_functional,
    aten.native_batch_norm_backward,
    aten.native_group_norm_backward,
    aten.native_layer_norm_backward,
]
# These decompose into scatters, which are slower than ATen's own kernels.
_LEFT_TO_ATEN = {aten.embedding_dense_backward.default}


def _with_physical_order(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """The graph was traced with the strides of ATen's kernel, and its views count on them."""
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return tensor.permute(*order).contiguous().permute(*inverse)


def _widen(tensor: Tensor, heads: int) -> Tensor:
    """In the dtype that attention computes in, and with shared heads repeated."""
    tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    return (
        tensor if tensor.size(1) == heads else tensor.repeat_interleave(heads // tensor.size(1), 1)
    )


def _scale(query: Tensor, scale: float | None) -> Any:
    return 1 / torch.sym_sqrt(query.size(-1)) if scale is None else scale  # type: ignore[attr-defined]


def _scores(query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: Any) -> Tensor:
    heads = query.size(1)
    scores = _widen(query, heads) @ _widen(key, heads).mT * scale
    if is_causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -math.inf)
    return scores if mask is None else scores + mask


def _attention_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    heads, factor = query.size(1), _scale(query, scale)

    def gradient_of(source: Tensor, gradient: Tensor) -> Tensor:
        if source.size(1) != heads:
            gradient = gradient.unflatten(1, (source.size(1), -1)).sum(2)
        return _with_physical_order(gradient.to(source.dtype), (0, 2, 1, 3))

    weights = (_scores(query, key, is_causal, attn_mask, factor) - logsumexp[..., None]).exp()
    grad_out = _widen(grad_out, heads)
    expected = (grad_out * out).sum(-1, keepdim=True)
    grad_scores = weights * (grad_out @ _widen(value, heads).mT - expected) * factor
    return (
        gradient_of(query, grad_scores @ _widen(key, heads)),
        gradient_of(key, grad_scores.mT @ _widen(query, heads)),
        gradient_of(value, weights.mT @ grad_out),
    )


def _nll_loss_backward(
    grad_output: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    """Compares each class with the target, where torch's decomposition scatters."""
    no_reduction, mean = 0, 1
    if reduction == mean:
        grad_output = grad_output / total_weight
    elif reduction == no_reduction:
        grad_output = grad_output[..., None]
    target = target[..., None]
    is_target = (torch.arange(x.size(-1), device=x.device) == target) & (target != ignore_index)
    gradient = -grad_output if weight is None else -grad_output * weight
    return torch.where(is_target, gradient, 0).reshape(x.shape)


def _is_in_table(op: Any, kinds: set[str]) -> bool:
    return op._schema.name in kinds


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    kinds = set(torch_braid.supported_kinds())
    torchs_rules = {**core_aten_decompositions(), **get_decompositions(_BEYOND_CORE)}
    return {
        op: rule
        for op, rule in torchs_rules.items()
        if op not in _LEFT_TO_ATEN and not _is_in_table(op, kinds)
    } | {
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention_backward,
        aten.nll_loss_backward.default: _nll_loss_backward,
    }

"""Spells the operators that Braid's table lacks, chiefly backward ones, in those that it has."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._inductor import inductor_prims
from torch._prims_common import make_contiguous_strides_for

import torch_braid
from torch_braid.dynamo import draws, foreach, pooling
from torch_braid.dynamo.layouts import with_physical_order

aten = torch.ops.aten

# Torch's core set leaves these whole.
_BEYOND_CORE = [
    aten._native_batch_norm_legit_functional,
    aten.native_batch_norm_backward,
    aten.native_group_norm_backward,
    aten.native_layer_norm_backward,
]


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
        return with_physical_order(gradient.to(source.dtype), (0, 2, 1, 3))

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


def _embedding_backward(
    gradient: Tensor, indices: Tensor, count: int, padding_index: int, by_frequency: bool
) -> Tensor:
    rows = gradient.reshape(indices.numel(), gradient.size(-1))
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    indices = indices.flatten()
    if by_frequency:
        uses = rows.new_zeros(count).index_add(0, indices, rows.new_ones(indices.shape))
        rows = rows * (1 / uses[indices, None])
    if padding_index >= 0:
        rows = torch.where(indices[:, None] != padding_index, rows, 0)
    return rows.new_zeros((count, rows.size(1))).index_add(0, indices, rows).to(gradient.dtype)


def _select_backward(gradient: Tensor, sizes: Sequence[int], dim: int, index: int) -> Tensor:
    """Torch's rule writes into zeros. This fuses with the sum of the other slices' gradients."""
    dim %= len(sizes)
    places = torch.arange(sizes[dim], device=gradient.device)
    is_chosen = (places == index) | (places == index + sizes[dim])
    is_chosen = is_chosen.view(sizes[dim], *[1] * (len(sizes) - 1 - dim))
    return torch.where(is_chosen, gradient.unsqueeze(dim), 0).contiguous()


def _fill_by_strides(
    x: Tensor, source: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None = None
) -> Any:
    """Autograd overwrites a whole buffer so, after a global pool of a channels-last image."""
    is_whole = x.is_contiguous() and x.storage_offset() == 0 and source.numel() == x.numel()
    if not is_whole or offset or tuple(stride) != tuple(make_contiguous_strides_for(list(size))):
        return NotImplemented
    return source.to(x.dtype).clone(memory_format=torch.contiguous_format).view(x.shape)


def _is_in_table(op: Any, kinds: set[str]) -> bool:
    return op._schema.name in kinds


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    kinds = set(torch_braid.supported_kinds())
    torchs_rules = {**core_aten_decompositions(), **get_decompositions(_BEYOND_CORE)}
    return {
        # Torch's rules for random operators draw other numbers than eager does.
        **{
            op: rule
            for op, rule in torchs_rules.items()
            if not _is_in_table(op, kinds) and not draws.is_random(op)
        },
        **draws.RULES,
        **foreach.RULES,
        **pooling.RULES,
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention_backward,
        aten.as_strided_scatter.default: _fill_by_strides,
        aten.embedding_dense_backward.default: _embedding_backward,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.select_backward.default: _select_backward,
        inductor_prims.fma: lambda a, b, c: a * b + c,  # how Dynamo spells `addcmul_`
    }

"""Gives a tensor the strides that a graph was traced with. Inside a group this copies nothing."""

from collections.abc import Sequence

from torch import Tensor
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm as _order
from torch._prims_common import suggest_memory_format


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def physical_order(tensor: Tensor) -> list[int]:
    """The axes of `empty_like(tensor)`, from the outermost in memory to the innermost."""
    order = _order(tensor)
    return list(order[0] if isinstance(order, tuple) else order)  # later torches add a flag


def with_physical_order(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return tensor.permute(*order).contiguous().permute(*inverse(order))


def in_format_of(source: Tensor, tensor: Tensor) -> Tensor:
    """With the dtype of `source`, and channels-last if that is."""
    return tensor.to(source.dtype).contiguous(memory_format=suggest_memory_format(source))

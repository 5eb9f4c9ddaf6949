"""The backward passes of pooling, in operators that Braid's table has."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torch_braid.dynamo.layouts import in_format_of

aten = torch.ops.aten


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _to_maxima(axes: int, gradient: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    """The last argument holds the flat places of the maxima."""
    pixels = math.prod(x.shape[-axes:])
    places = arguments[-1]
    if pixels <= torch.iinfo(torch.int32).max:
        places = places.int()  # so that the forward pass saves half as much

    # Channels come last, as they do in the results of the convolutions around a pool.
    def by_pixel(tensor: Tensor) -> Tensor:
        return tensor.flatten(-axes).mT

    terms = by_pixel(_widened(gradient))
    zeros = terms.new_zeros((*terms.shape[:-2], pixels, terms.size(-1)))
    sums = zeros.scatter_add(-2, by_pixel(places).long(), terms)
    return in_format_of(x, sums.mT.unflatten(-1, x.shape[-axes:]))


@dataclass(frozen=True)
class _Windows:
    """The windows of an average along one axis."""

    lengths: Tensor  # that each window's sum is divided by
    first: Tensor  # window that holds each input
    last: Tensor
    most: int  # windows that hold any one input


def _sliding(
    size: int, count: int, taps: int, stride: int, padding: int, counts_padding: bool
) -> _Windows:
    starts = torch.arange(count) * stride - padding
    if counts_padding:
        lengths = (size + padding - starts).clamp(max=taps)
    else:
        lengths = (starts + taps).clamp(max=size) - starts.clamp(min=0)
    places = torch.arange(size) + padding
    first = ((places - taps) // stride + 1).clamp(min=0)
    return _Windows(lengths, first, (places // stride).clamp(max=count - 1), -(-taps // stride))


def _adaptive(size: int, count: int) -> _Windows:
    def spans(number: int, over: int) -> tuple[Tensor, Tensor]:
        scaled = torch.arange(number) * over
        return scaled // number, (scaled + over - 1) // number

    start, end = spans(count, size)
    most = 1 if size % count == 0 else (count + size - 1) // size + 1
    return _Windows(end - start + 1, *spans(size, count), most)


def _spread(
    gradient: Tensor, x: Tensor, windows: Sequence[_Windows], divisor: int | None
) -> Tensor:
    """An average is separable, so each input collects from its windows one axis after another."""

    def along(axis: int, tensor: Tensor) -> Tensor:
        return tensor.reshape(*tensor.shape, *[1] * (-1 - axis))

    by_axis = list(enumerate(windows, -len(windows)))
    lengths = functools.reduce(torch.mul, (along(axis, each.lengths) for axis, each in by_axis))
    shares = _widened(gradient) / (lengths if divisor is None else divisor)
    for axis, each in reversed(by_axis):
        chosen = each.last[:, None] - torch.arange(each.most)
        terms = shares.index_select(axis, chosen.clamp(min=0).flatten())
        holds = along(axis, chosen >= each.first[:, None])
        shares = torch.where(holds, terms.unflatten(axis, chosen.shape), 0).sum(axis)
    return in_format_of(x, shares)


def _from_averages(
    axes: int,
    gradient: Tensor,
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    _ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    def windows(axis: int) -> _Windows:
        taps, step, zeros = (
            n[axis % len(n)] for n in (kernel_size, stride or kernel_size, padding)
        )
        return _sliding(x.size(axis), gradient.size(axis), taps, step, zeros, counts_padding)

    return _spread(gradient, x, [windows(axis) for axis in range(-axes, 0)], divisor)


def _from_adaptive_averages(axes: int, gradient: Tensor, x: Tensor) -> Tensor:
    windows = [_adaptive(x.size(axis), gradient.size(axis)) for axis in range(-axes, 0)]
    return _spread(gradient, x, windows, None)


_BY_NAME: dict[str, Any] = {
    "max_pool{}d_with_indices_backward": _to_maxima,
    "adaptive_max_pool{}d_backward": _to_maxima,
    "avg_pool{}d_backward": _from_averages,
    "_adaptive_avg_pool{}d_backward": _from_adaptive_averages,
}
RULES = {
    getattr(aten, name.format(axes)).default: functools.partial(rule, axes)
    for name, rule in _BY_NAME.items()
    for axes in (2, 3)
}

"""Families of ops. Each draws a case whose shapes a real model might have."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn


@dataclass(frozen=True)
class Case:
    label: str
    program: Callable[..., Any]
    inputs: tuple[Tensor, ...]
    is_frozen: bool = True

    def __str__(self) -> str:
        shapes = (f"{list(x.shape)}{'' if x.is_contiguous() else ' strided'}" for x in self.inputs)
        return f"{self.label} on {', '.join(shapes)}"


def _layer(module: nn.Module, *inputs: Tensor, is_frozen: bool = True) -> Case:
    return Case(str(module), module.eval(), inputs, is_frozen)


def _size(rng: Random, least: int, most: int) -> int:
    """Every order of magnitude is as likely, and half of the larger sizes are round."""
    size = round(math.exp(rng.uniform(math.log(least), math.log(most))))
    return size // 16 * 16 if size > 32 and rng.random() < 0.5 else size


def _image(rng: Random, channels: int, axes: int = 2, elements: int = 2_000_000) -> Tensor:
    side = max(round((_size(rng, 20_000, elements) / channels) ** (1 / axes)), 12)
    image = randn(1, channels, *[side] * axes)
    is_last = axes == 2 and rng.random() < 0.4
    return image.contiguous(memory_format=torch.channels_last) if is_last else image


def _matrix(rng: Random, *shape: int) -> Tensor:
    return randn(*shape) if rng.random() < 0.6 else randn(*shape[:-2], shape[-1], shape[-2]).mT


def products(rng: Random) -> Case:
    m, k = _size(rng, 1, 4096), _size(rng, 4, 4096)
    n = _size(rng, 1, min(4096, 500_000_000 // (m * k)))
    return Case("mm", lambda a, b: a @ b, (_matrix(rng, m, k), _matrix(rng, k, n)))


def batched_products(rng: Random) -> Case:
    m, k, n = (_size(rng, 3, 200) for _ in range(3))
    batch = max(_size(rng, 50_000, 2_000_000) // (m * k + k * n + m * n), 2)
    return Case("bmm", lambda a, b: a @ b, (_matrix(rng, batch, m, k), _matrix(rng, batch, k, n)))


def unfrozen_layers(rng: Random) -> Case:
    width = _size(rng, 128, 2048)
    layer = nn.Linear(width, _size(rng, 128, 3072))
    return _layer(layer, randn(_size(rng, 1, 1024), width), is_frozen=False)


def convolutions(rng: Random) -> Case:
    axes = rng.choice([1, 2, 2, 3])
    channels, taps = _size(rng, 1, 128), rng.choice([1, 3, 3, 5, 7] if axes < 3 else [1, 3])
    kind = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[axes - 1]
    layer = kind(channels, _size(rng, 1, 128), taps, rng.choice([1, 1, 2]), taps // 2)
    return _layer(layer, _image(rng, channels, axes, 500_000), is_frozen=rng.random() < 0.7)


def transposed_convolutions(rng: Random) -> Case:
    axes, channels = rng.choice([1, 2]), _size(rng, 8, 256)
    stride = rng.choice([2, 4, 8, 64] if axes == 1 else [2, 2, 4])
    kind = (nn.ConvTranspose1d, nn.ConvTranspose2d)[axes - 1]
    layer = kind(channels, _size(rng, 1, 64), stride * rng.choice([1, 2]), stride)
    return _layer(layer, _image(rng, channels, axes, 200_000))


def depthwise(rng: Random) -> Case:
    axes, channels, taps = rng.choice([1, 2, 2]), _size(rng, 16, 512), rng.choice([3, 5, 7, 13, 31])
    kind = (nn.Conv1d, nn.Conv2d)[axes - 1]
    layer = kind(channels, channels, taps, rng.choice([1, 1, 2]), taps // 2, groups=channels)
    return _layer(layer, _image(rng, channels, axes, 500_000))


def pools(rng: Random) -> Case:
    axes, taps = rng.choice([1, 2, 2, 3]), rng.choice([2, 3, 3, 5, 9])
    name = rng.choice(["MaxPool", "AvgPool", "AdaptiveAvgPool"])
    sliding = (taps, rng.choice([1, 2, taps]), rng.choice([0, taps // 2]))
    layer = getattr(nn, f"{name}{axes}d")(*((taps,) if "Adaptive" in name else sliding))
    return _layer(layer, _image(rng, _size(rng, 1, 256), axes, 500_000))


def resizes(rng: Random) -> Case:
    mode = rng.choice(["nearest", "bilinear", "bicubic", "area"])
    layer = nn.Upsample(scale_factor=rng.choice([0.15, 0.5, 0.7, 1.3, 2.0, 3.0]), mode=mode)
    return _layer(layer, _image(rng, rng.choice([1, 3, 3, 21, 64]), elements=1_000_000))


def grids(rng: Random) -> Case:
    image, mode = (
        _image(rng, _size(rng, 1, 64), elements=1_000_000),
        rng.choice(["bilinear", "nearest"]),
    )
    turn = torch.tensor([[[0.9, 0.2, 0.0], [-0.2, 0.9, 0.1]]])
    grid = F.affine_grid(turn, list(image.shape), align_corners=False)
    return Case(mode, lambda x, g: F.grid_sample(x, g, mode, align_corners=False), (image, grid))


def padding(rng: Random) -> Case:
    kind = rng.choice([nn.ReflectionPad2d, nn.ReplicationPad2d, nn.ZeroPad2d])
    return _layer(kind(rng.choice([1, 3])), _image(rng, _size(rng, 3, 128)))


def math_functions(rng: Random) -> Case:
    name, scale = rng.choice(["sin", "cos", "pow", "exp", "log", "tanh"]), 10 ** rng.randint(0, 7)
    dtype = rng.choice([torch.float32, torch.float64])
    x = torch.rand(_size(rng, 10_000, 1_000_000), dtype=dtype) * (1 if name == "exp" else scale)
    arguments = (1.7,) if name == "pow" else ()
    return Case(f"{name} of {dtype} to {scale}", lambda x: getattr(x, name)(*arguments), (x,))


def sorting(rng: Random) -> Case:
    length = _size(rng, 8, 500_000)
    x = randn(max(_size(rng, 10_000, 500_000) // length, 1), length)
    x = rng.choice([x, (x * 1e9).long()])
    if rng.random() < 0.5:
        return Case(f"sort of {x.dtype}", lambda x: x.sort(stable=True), (x,))
    count = _size(rng, 1, min(length, 1000))
    return Case(f"top {count} of {x.dtype}", lambda x: x.topk(count), (x,))


def searches(rng: Random) -> Case:
    bounds, x = randn(_size(rng, 4, 100_000)).sort().values, randn(_size(rng, 1000, 300_000))
    return Case("bucketize", lambda x, bounds: torch.bucketize(x, bounds), (x, bounds))


def distances(rng: Random) -> Case:
    width, order = _size(rng, 2, 256), rng.choice([1.0, 2.0, 2.0])
    points = (randn(_size(rng, 16, 1000), width), randn(_size(rng, 16, 1000), width))
    return Case(f"cdist {order}", lambda a, b: torch.cdist(a, b, order), points)


def embedding_bags(rng: Random) -> Case:
    rows, bags, each = _size(rng, 1000, 200_000), _size(rng, 16, 2048), _size(rng, 1, 80)
    layer = nn.EmbeddingBag(rows, _size(rng, 16, 128), mode=rng.choice(["sum", "mean", "max"]))
    return _layer(layer, randint(rows, (bags * each,)), torch.arange(0, bags * each, each))


def scatters(rng: Random) -> Case:
    nodes, width = _size(rng, 100, 20_000), rng.choice([1, 3, 16, 64, 100])
    edges = min(nodes * _size(rng, 2, 50), 4_000_000 // width)
    how = rng.choice(["index_add", "sum", "mean", "amax"])

    def program(x: Tensor, index: Tensor, terms: Tensor) -> Tensor:
        if how == "index_add":
            return x.index_add(0, index, terms)
        return x.scatter_reduce(0, index[:, None].expand_as(terms), terms, how, include_self=False)

    return Case(how, program, (randn(nodes, width), randint(nodes, (edges,)), randn(edges, width)))


def masks(rng: Random) -> Case:
    x = randn(_size(rng, 1000, 100_000), rng.choice([1, 4, 32]))
    least = rng.choice([-1.0, 0.0, 2.0])
    programs = {
        "elements": lambda x: x[x > least],
        "rows": lambda x: x[x[:, 0] > least],
        "places": lambda x: (x > least).nonzero(),
    }
    name = rng.choice(list(programs))
    return Case(f"{name} above {least}", programs[name], (x,))


def attention(rng: Random) -> Case:
    heads, width, keys = _size(rng, 1, 32), rng.choice([24, 40, 64, 80, 128]), _size(rng, 16, 2048)
    lengths = rng.choice([1, 1, 4, min(keys, 256)]), keys, keys
    inputs = tuple(randn(1, heads, length, width) for length in lengths)
    return Case("attention", lambda q, k, v: F.scaled_dot_product_attention(q, k, v), inputs)


def spectrograms(rng: Random) -> Case:
    length = rng.choice([16, 256, 400, 512, 1024, 2048])
    window, signal = torch.hann_window(length), randn(rng.choice([1, 4]), _size(rng, 8000, 200_000))

    def program(x: Tensor) -> Tensor:
        return torch.stft(x, length, window=window, return_complex=True).abs()

    return Case(f"stft of {length}", program, (signal,))


def reductions(rng: Random) -> Case:
    rows = _size(rng, 2, 50_000)
    x = _matrix(rng, rows, max(_size(rng, 50_000, 2_000_000) // rows, 2))
    name, dim = rng.choice(["sum", "amax", "argmax", "cumsum", "softmax", "var"]), rng.randint(0, 1)
    return Case(f"{name} along {dim}", lambda x: getattr(x, name)(dim), (x,))


FAMILIES: dict[str, Callable[[Random], Case]] = {
    family.__name__: family
    for family in (
        products,
        batched_products,
        unfrozen_layers,
        convolutions,
        transposed_convolutions,
        depthwise,
        pools,
        resizes,
        grids,
        padding,
        math_functions,
        sorting,
        searches,
        distances,
        embedding_bags,
        scatters,
        masks,
        attention,
        spectrograms,
        reductions,
    )
}

"""Pointwise, view and reduction work, written the way that users write it."""

import torch
import torch.nn.functional as F
from torch import Tensor, randn

from benchmarks.workload import Suite, function_workload
from torch_braid.demo import common_root, two_branches


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(x + bias)


def residual_layer_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x + residual, weight.shape, weight, bias)


def rms_norm_swiglu(x: Tensor, weight: Tensor) -> Tensor:
    x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


def masked_softmax(scores: Tensor, padding: Tensor) -> Tensor:
    return (scores * 0.125).masked_fill(padding, float("-inf")).softmax(-1)


def lstm_gates(from_input: Tensor, from_hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    keep_input, forget, candidate, output = (from_input + from_hidden).chunk(4, dim=1)
    cell = forget.sigmoid() * cell + keep_input.sigmoid() * candidate.tanh()
    return output.sigmoid() * cell.tanh(), cell


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    def area(boxes: Tensor) -> Tensor:
        return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    top_left = torch.max(first[:, None, :2], second[:, :2])
    bottom_right = torch.min(first[:, None, 2:], second[:, 2:])
    sides = (bottom_right - top_left).clamp(min=0)
    overlap = sides[:, :, 0] * sides[:, :, 1]
    return overlap / (area(first)[:, None] + area(second) - overlap)


def rotary_embedding(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    def rotate(x: Tensor) -> Tensor:
        low, high = x.chunk(2, dim=-1)
        return x * cos + torch.cat((-high, low), dim=-1) * sin

    return rotate(query), rotate(key)


def adam_step(
    weights: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor]
) -> tuple[Tensor, ...]:
    """Returns the new state, since ONNX has no writes in place."""
    state = []
    for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient * gradient
        state += [weight - 1e-3 * mean / (square.sqrt() + 1e-8), mean, square]
    return tuple(state)


def normalize_image(image: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    planes = image.permute(2, 0, 1).float() / 255
    return ((planes - mean[:, None, None]) / deviation[:, None, None]).contiguous()


def pairwise_energy(positions: Tensor) -> Tensor:
    """A softened Lennard-Jones potential."""
    offsets = positions[:, None, :] - positions[None, :, :]
    inverse_sixth = (1 / (offsets.pow(2).sum(-1) + 0.5)) ** 3
    return (4 * (inverse_sixth * inverse_sixth - inverse_sixth)).sum()


def _boxes(count: int) -> Tensor:
    corners = torch.rand(count, 2) * 500
    return torch.cat((corners, corners + 1 + torch.rand(count, 2) * 200), dim=1)


def _padded_scores(batch: int, heads: int, length: int) -> tuple[Tensor, Tensor]:
    lengths = torch.randint(length // 2, length, (batch, 1, 1, 1))
    return randn(batch, heads, length, length), torch.arange(length) >= lengths


def _adam_state() -> tuple[list[Tensor], ...]:
    shapes = [(64, 33), (64,), (48, 64), (48,), (7, 48), (7,)] * 4
    return tuple([make(shape) for shape in shapes] for make in (randn, randn, randn, torch.rand))


def _image(height: int, width: int) -> tuple[Tensor, ...]:
    pixels = torch.randint(256, (height, width, 3), dtype=torch.uint8)
    return pixels, torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def _normal(*shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    return tuple(map(randn, shapes))


_CASES = [
    (common_root, "2x4", lambda: _normal((2, 4), (2, 4))),
    (common_root, "1024x1024", lambda: _normal((1024, 1024), (1024, 1024))),
    (two_branches, "2x4", lambda: _normal((2, 4), (2, 4))),
    (two_branches, "1001x1003", lambda: _normal((1001, 1003), (1001, 1003))),
    (bias_gelu, "128x3072", lambda: _normal((128, 3072), (3072,))),
    (residual_layer_norm, "197x768", lambda: _normal((197, 768), (197, 768), (768,), (768,))),
    (rms_norm_swiglu, "77x2730", lambda: _normal((77, 2730), (2730,))),
    (masked_softmax, "4x12x128x128", lambda: _padded_scores(4, 12, 128)),
    (masked_softmax, "2x8x77x77", lambda: _padded_scores(2, 8, 77)),
    (lstm_gates, "20x650", lambda: _normal((20, 2600), (20, 2600), (20, 650))),
    (box_iou, "1000x301", lambda: (_boxes(1000), _boxes(301))),
    (rotary_embedding, "32x128x64", lambda: _normal(*[(1, 32, 128, 64)] * 2, *[(128, 64)] * 2)),
    (adam_step, "24_tensors", _adam_state),
    (normalize_image, "480x640", lambda: _image(480, 640)),
    (pairwise_energy, "777x3", lambda: (randn(777, 3) * 4,)),
]

SUITE = Suite(
    "kernels",
    [function_workload(f"{case.__name__}_{size}", case, inputs) for case, size, inputs in _CASES],
    mean_target=2.5,
    floor_target=1.0,
)

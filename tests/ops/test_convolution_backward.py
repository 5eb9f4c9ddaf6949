"""aten::convolution_backward, which torch.compile's backward graphs hold."""

import random

import pytest
import torch

import torch_braid
from checks import fate_of_call

pytestmark = pytest.mark.every_target


class Layer:
    """Compares the backward op with eager's. The tracer cannot record it, so it is scripted."""

    def __init__(self, stride, padding, dilation, groups=1, extra=None, wanted=(True,) * 3):
        self.settings = stride, padding, dilation, extra is not None, extra or [0], groups
        arguments = ", ".join(map(str, ([0], *self.settings, list(wanted))))
        results = "".join(f"r[{index}], " for index in range(3) if wanted[index])
        call = f"torch.ops.aten.convolution_backward(g, x, w, {arguments})"
        source = f"def f(g, x, w):\n r = {call}\n return ({results})\n"
        self.eager, fused = (torch._C.CompilationUnit(source).f for _ in range(2))
        self.fused = torch_braid.fuse_(fused)

    def gradient(self, x, weight):
        return torch.randn_like(torch.convolution(x, weight, None, *self.settings))

    def fate(self, x, weight, gradient=None):
        gradient = self.gradient(x, weight) if gradient is None else gradient
        return fate_of_call(self.fused, self.eager, gradient, x, weight)


def random_layout(rng, *shape, dtype):
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    x = torch.randn(shape, dtype=dtype)
    is_last = len(shape) in formats and rng.random() < 0.3
    return x.contiguous(memory_format=formats[len(shape)]) if is_last else x


@pytest.mark.parametrize("seed", range(40))
def test_random_layers(seed):
    rng = random.Random(seed)
    axes, groups = rng.randint(1, 3), rng.choice([1, 1, 2, 19])
    dtype = rng.choice([torch.float32, torch.float32, torch.float64])
    ins, outs = (1, rng.randint(1, 2)) if groups > 2 else (rng.randint(1, 9), rng.randint(1, 20))
    taps, stride, dilation = ([rng.randint(1, most) for _ in range(axes)] for most in (3, 3, 2))
    padding = [rng.randint(0, 1) for _ in range(axes)]
    extra = [rng.randrange(step) for step in stride] if rng.random() < 0.3 else None
    layer = Layer(stride, padding, dilation, groups, extra)
    channels = (groups * ins, outs) if extra else (groups * outs, ins)
    weight = random_layout(rng, *channels, *taps, dtype=dtype)

    for _ in range(2):
        sides = (rng.randint(5, 40 // axes) for _ in range(axes))
        x = random_layout(rng, rng.randint(1, 4), groups * ins, *sides, dtype=dtype)
        assert layer.fate(x, weight) == "compiled"


@pytest.mark.parametrize(
    ("image", "filters", "stride"),
    [
        ((4, 3, 96, 96), (32, 3, 7, 7), 2),
        ((4, 32, 28, 28), (48, 32, 3, 3), 1),
        ((8, 64, 7, 7), (64, 64, 3, 3), 1),
        ((4, 32, 28, 28), (64, 32, 1, 1), 2),
        ((4, 48, 28, 28), (48, 1, 5, 5), 1),
        ((4, 5, 8, 12, 7), (3, 5, 2, 2, 2), 1),
    ],
)
def test_the_long_sums_of_real_layers_are_as_accurate_as_eagers(image, filters, stride):
    layer = Layer([stride], [filters[-1] // 2], [1], image[1] // filters[1])
    assert layer.fate(torch.randn(image), torch.randn(filters)) == "compiled"


@pytest.mark.parametrize(
    "wanted", [(True, False, False), (False, True, False), (False, True, True)]
)
def test_only_the_wanted_gradients_are_given(wanted):
    layer = Layer([1], [1], [1], wanted=wanted)
    assert layer.fate(torch.randn(2, 5, 9, 9), torch.randn(7, 5, 3, 3)) == "compiled"


def test_halves_are_summed_in_float32():
    layer = Layer([2], [1], [1])
    x, weight = torch.randn(2, 8, 9, 9), torch.randn(16, 8, 3, 3)
    assert layer.fate(x.bfloat16(), weight.bfloat16()) == "compiled"


def test_a_gradient_of_the_wrong_shape_raises_as_in_eager():
    layer = Layer([1], [0], [1])
    x, weight = torch.randn(2, 5, 9, 9).double(), torch.randn(7, 5, 3, 3).double()
    assert layer.fate(x, weight, layer.gradient(x, weight)[:, 1:]) == "raised as eager"

"""Random programs over every dtype and layout, with special values and aliased inputs."""

import math
import random
from dataclasses import dataclass

import torch

from program_builder import Builder, Subject

SIZES = (1, 2, 3, 4, 5, 8, 17, 33) * 2 + (0,)
DTYPES = (
    *[torch.float32] * 4,
    *(torch.int64, torch.float64, torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.half),
)
# Bfloat16 holds every integer up to 256.
GREATEST_VALUE = 200

CONTINUOUS = """
    {a} + {b}; {a} - {b}; {a} * {b}; {a} * {k}; {a} + 0.5; {a} * gain; -{a}; {a}.abs(); {a}.relu()
    torch.maximum({a}, {b}); {a}.clamp(-1, 2); {a}.double(); {a}.clone(); {a}.contiguous()
    {a}.sum({d}); {a}.sum({d}, keepdim=True); {a} - {a}.amax({d}, keepdim=True); {a}.sum()
    {a}.sum([{d}, {e}]); {a}.amin([{d}, {e}], keepdim=True); {a}.cumsum({d})
    torch.cat([{a}, {b}], {d}); torch.cat([{a}, {a} * 2, {a}], {d}); torch.stack([{a}, {b}], {d})
    {a}.flip({d}); {a}.roll({k}, {d}); {a}.triu({k}); {a}.repeat_interleave(2, {d})
    torch.constant_pad_nd({a}, [{k}, 2], 1); torch.zeros_like({a}); {a} + torch.arange({a}.size(-1))
    {a}.index_select({d}, torch.arange({a}.size({d})).flip(0) // 2)
    {a}.float() @ {b}.float(); {a}.float() @ {a}.float().transpose(-1, -2)
    torch.conv1d({a}.float(), {b}.float().nan_to_num(0.0, 9.0, -9.0), padding=2)
    torch.max_pool1d({a}, 2, 1, 1)
    torch.conv2d({a}.float(), torch.ones(2, {a}.size(-3), 2, 3), padding=1)
    {a} + 1 if {a}.size({d}) > 3 else {a} * 2; {a} * 2 if gain > 1 else {a}
    torch.cummax({a}, {d})[0]
"""
VIEWS = """
    {a}.transpose({d}, {e}); {a}.unsqueeze({d}); {a}.select({d}, {k}); {a}.flatten({d})
    {a}.reshape(-1); {a}.reshape(2, -1); {a}.reshape({b}.size()); {a}.unflatten({d}, [-1, 2])
    {a}.squeeze(); {a}[1:]; {a}[:, :-1]; {a}[..., {k}::2]; {a}.narrow({d}, 1, {a}.size({d}) - 1)
    {a}.chunk(2, {d})[-1]; {a}.expand_as({b}); {a}.diagonal({k}, {d}, {e}); {a}.unfold({d}, 2, 1)
"""
WRITES = """
    {a}.add_({b}); {a}.mul_({k}); {a}.copy_({b}); {a}.fill_({k}); {a}.relu_(); {a}.neg_()
    {a}.select({d}, {k}).zero_(); {a}[..., 1::2].add_(1)
    {a}.copy_({a}.flip({d})); {a}.sub_({a}.sum({d}, keepdim=True))
"""
DISCRETE = """
    {a} > {b}; {a} == {k}; torch.where({a} > 0, {a}, {b}); {a}.masked_fill({b} < 0, {k}); {a} & {b}
    {a}.argmax({d}); {a}.min({d})[1]; {a}.any({d}); {a}.floor(); {a} % 3; {a} // 2
    {a}.half(); {a}.float(); {a}.to(torch.bool); {a}.nan_to_num(0.0, 9.0, -9.0).long()
    {a}.sort({d})[0]; {a}.masked_fill_({b} > 0, 2); {a} + 1 if bool({b}.sum() > 0) else {a}
"""
INEXACT = """
    {a}.float().tanh(); {a}.float().sigmoid(); {a}.float().softmax({d}); {a}.float().mean({d})
    torch.layer_norm({a}.float(), [{a}.size(-1)], eps=0.5); {a}.float() / ({b}.float().abs() + 1)
"""
SUBJECTS = [
    Subject(CONTINUOUS, 7),
    Subject(VIEWS, 4),
    Subject(WRITES, 3),
    Subject(DISCRETE, 2, "discrete"),
    Subject(INEXACT, 2, "inexact"),
]


@dataclass
class _Input:
    axes: list  # indices into a call's sizes
    dtype: torch.dtype
    order: list
    step: int
    has_specials: bool

    def make(self, sizes, generator):
        shape = [sizes[axis] for axis in self.axes]
        stored = [shape[axis] for axis in self.order] + [self.step]
        data = torch.randint(-4, 5, stored, generator=generator).double()
        if self.dtype.is_floating_point:
            data /= 2
            for special in (math.nan, math.inf, -math.inf) * self.has_specials:
                data[torch.rand(stored, generator=generator) < 0.02] = special
        else:
            data = data.abs()
        back = sorted(range(len(shape)), key=self.order.__getitem__)
        return data.to(self.dtype)[..., 0].permute(back)


def _draw_input(rng):
    axes = rng.choice([[1, 2], [1, 2], [0, 1, 2], [2], [2, 1], [1, 3], [], [3, 0, 1, 2]])
    order = list(range(len(axes)))
    if rng.random() < 0.5:
        rng.shuffle(order)
    return _Input(axes, rng.choice(DTYPES), order, rng.choice([1, 1, 1, 2]), rng.random() < 0.2)


def draw_program(seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    inputs = [_draw_input(rng) for _ in range(rng.randint(1, 3))]
    repeats = int(rng.random() < 1 / 8)  # the first tensor may be passed twice

    def draw_call(gain):
        sizes = [rng.choice(SIZES[:5] if axis == 3 else SIZES) for axis in range(4)]
        tensors = [recipe.make(sizes, generator) for recipe in inputs]
        return (*tensors, *tensors[:repeats], gain)

    calls = [draw_call(gain) for gain in (0.5, 2.0, -1.0)]
    parameters = [*(f"v{index}" for index in range(len(inputs) + repeats)), "gain: float"]
    builder = Builder(rng, parameters, calls, least_calls=2, greatest_value=GREATEST_VALUE)
    return builder.build(SUBJECTS, rng.randint(4, 14))

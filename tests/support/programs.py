"""A Hypothesis strategy for random TorchScript programs and the calls to try them on.

A program is built one statement at a time, each run eagerly as it is drawn, so that later
statements can suit the shapes and dtypes that there are. Data are small multiples of one half,
which keeps most arithmetic exact. Values that are not exact never reach a comparison or a narrowing
cast, where the last bit would decide the result.
"""

import math
from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from torch_braid.tracing import copy_tensors

SIZES = (3, 1, 2, 4, 5, 8, 17, 33, 0)
DTYPES = (
    *[torch.float32] * 4,
    *(torch.int64, torch.float64, torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.half),
)
MOST_ELEMENTS = 40_000
GREATEST_VALUE = 200

# In a statement, a and b are values, d and e are dims of a, and k is a small integer.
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


def _split(statements):
    return [part.strip() for line in statements.splitlines() for part in line.split(";") if part]


STATEMENTS = [
    (kind, statement)
    for kind, statements, weight in [
        ("continuous", CONTINUOUS, 2),
        ("continuous", VIEWS, 3),
        ("continuous", WRITES, 3),
        ("discrete", DISCRETE, 1),
        ("inexact", INEXACT, 2),
    ]
    for statement in _split(statements) * weight
]


@dataclass
class Program:
    source: str
    calls: list

    def __repr__(self):
        def describe(x):
            return (x.dtype, tuple(x.shape), x.stride()) if torch.is_tensor(x) else x

        return "\n".join([self.source, *(str(list(map(describe, call))) for call in self.calls)])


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


@st.composite
def _inputs(draw):
    axes = draw(st.sampled_from([[1, 2], [0, 1, 2], [2], [2, 1], [1, 3], [], [3, 0, 1, 2]]))
    order = draw(st.one_of(st.just(list(range(len(axes)))), st.permutations(range(len(axes)))))
    step, has_specials = draw(st.sampled_from([1, 1, 1, 2])), draw(st.integers(0, 4)) == 4
    return _Input(axes, draw(st.sampled_from(DTYPES)), order, step, has_specials)


class _Builder:
    def __init__(self, draw, call):
        self.draw = draw
        *tensors, self.gain = copy_tensors(call)
        self.values = {f"v{index}": tensor for index, tensor in enumerate(tensors)}
        self.inexact = set()
        self.lines = []

    def add_statement(self):
        kind, template = self.draw(st.sampled_from(STATEMENTS))
        recent_first = st.sampled_from([*reversed(self.values), *list(self.values)[-2:]])
        a, b = self.draw(recent_first), self.draw(recent_first)
        dims = st.integers(0, max(self.values[a].dim() - 1, 0))
        text = template.format(
            a=a, b=b, d=self.draw(dims), e=self.draw(dims), k=self.draw(st.integers(-1, 2))
        )
        operands = {a, b} if "{b}" in template else {a}
        is_inexact = bool(operands & self.inexact)
        # Which values share memory depends on the sizes, so inexact data is never written.
        if is_inexact and (kind == "discrete" or "_(" in text):
            return
        if self._try(text):
            if is_inexact or kind == "inexact":
                self.inexact.add(f"v{len(self.values) - 1}")

    def _try(self, text):
        values = copy_tensors(self.values)
        try:
            result = eval(text, {"torch": torch, "gain": self.gain, **values})
        except (RuntimeError, IndexError):
            return False
        if result.numel() > MOST_ELEMENTS or result.dim() > 6:
            return False
        if (result.double().nan_to_num(0, 0, 0).abs() > GREATEST_VALUE).any():
            return False
        name = f"v{len(values)}"
        self.values = {**values, name: result}
        self.lines.append(f"{name} = {text}")
        return True


@st.composite
def programs(draw):
    inputs = draw(st.lists(_inputs(), min_size=1, max_size=3))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    passes_one_twice = draw(st.integers(0, 7)) == 7

    def make_call(gain):
        sizes = [draw(st.sampled_from(SIZES[:5] if axis == 3 else SIZES)) for axis in range(4)]
        tensors = [recipe.make(sizes, generator) for recipe in inputs]
        return (*tensors, *tensors[:passes_one_twice], gain)

    calls = [make_call(0.5), make_call(2.0)]
    builder = _Builder(draw, calls[0])
    parameters = list(builder.values)
    for _ in range(draw(st.integers(4, 20))):
        builder.add_statement()

    names = list(builder.values)
    outputs = [*draw(st.lists(st.sampled_from(names), max_size=3)), *names[-2:]]
    header = f"def program({', '.join(parameters)}, gain: float):"
    lines = [header, *builder.lines, f"return {', '.join(outputs)},\n"]
    return Program("\n  ".join(lines), calls)

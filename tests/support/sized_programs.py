"""Random programs that are called at many sizes, to catch a plan used where it does not hold.

A missing guard shows only when two calls agree in all else and differ in that one fact. So calls
come in clusters: a base, and neighbours that each differ from it in one way. The numbers that a
program slices by or branches on are drawn from beside the extents that its calls really have.
"""

import math
import random
import re
from dataclasses import dataclass, replace

import torch

from program_builder import Builder, Subject, entries

CLUSTERS, NEIGHBOURS = 3, 6
# Vectors and register tiles are 4 to 64 wide, and a product's depth is cut at 256.
TILE_EDGES = (6, 8, 12, 14, 16, 16, 24, 32, 32, 48, 64, 128, 256)
MOST_INPUT_ELEMENTS = 30_000
# Data are integers, and float32 holds the product of any two up to this.
GREATEST_VALUE = 4096

# The axes of a program's inputs. Batch, height and width vary, channels seldom do, and 1 is 1.
FAMILIES = (
    ("hw", "hw", "w"),
    ("hw", "wh", "h1"),
    ("bhw", "hw", "b1w"),
    ("hc", "wc", "c"),
    ("bhc", "bwc", "hc"),
    ("bcw", "bch", "c1"),
    ("bchw", "bchw", "hw"),
    ("bchw", "c11", "w"),
)

# Besides those of any `Subject`, a statement has these fields. size is a's extent along d, and t is
# a number beside it. i and j are integers, `test` is a condition, and `upto` indexes the dims
# before d. c and f are the extents of a's second and last dims, and o counts output channels.
INTEGERS = """
    n; n; m; {t}; {t}; -{t}; -n; n - {t}; n + m; n * 2 - 1; n // 2; m // 2; m % 3; {b}.size(-1)
    {size} // 2; {size} - n; {size} - {t}; {size} % 4; -{size} % 4; ({size} + 3) // 4 * 4
    min(n, {size}); max({size} - n, 1); abs(m); int({size} * 0.6)
"""
TESTS = """
    {size} > {t}; {size} <= {t}; {size} == {t}; {size} % 2 == 0; {size} == {b}.size(-1); m < 0
    {size} > {b}.size(0); n < {size}; n == {size}; {a}.numel() >= {t} * {f}; {a}.is_contiguous()
    {a}.size() == {b}.size(); {size} > {t} or n > {t}; {a}.stride({d}) == {f}
"""
ARITHMETIC = """
    {a} + {b}; {a} + {b}; {a} * {b}; torch.maximum({a}, {b}); {a}.relu(); {a} * 2 - 1
    {a} + ({i}); {a} * {size}; {a} - {a}.numel() % 7; {a} + torch.arange({a}.size(-1))
    {a} + {b}[..., {t}:]; {a} + {a}[{upto}{i}:]; {a} + {a}.transpose({d}, {e})
    {a}[{upto}1:] - {a}[{upto}:-1]; {a}[{upto}::2] + {a}[{upto}1::2]
    {a}.sum({d}); {a}.sum(); {a} - {a}.amax({d}, keepdim=True); {a}.cumsum({d})
    {a} + 1 if {test} else {a} * 2; {a}[{upto}1:] if {test} else {a}.flip({d})
    {a}.sum({d}) if {test} else {a}; alternating_sums({a}[:20])
"""
SLICES = """
    {a}[{upto}:{i}]; {a}[{upto}{i}:]; {a}[{upto}:{t}]; {a}[{upto}{t}:]; {a}[{upto}{i}:{j}]
    {a}[{upto}{i}::3]; {a}[{upto}-{t}:]; {a}.select({d}, {i}); {a}.narrow({d}, {i}, 1)
    {a}.narrow({d}, 0, {i}); {a}[{upto}{t}:].squeeze({d}); {a}.chunk(3, {d})[-1]
    {a}.split(4, {d})[-1]; {a}.tensor_split(3, {d})[1]; {a}.unfold({d}, 3, 2)
    {a}.diagonal({i}, {d}, {e})
"""
RESHAPES = """
    {a}.reshape(-1); {a}.flatten({d}); {a}.reshape(-1, {size}); {a}.reshape({a}.size(-1), -1)
    {a}.reshape({b}.size()); {a}.view(-1, {a}.size(-1)); {a}.reshape(2, -1); {a}.contiguous()
    {a}[..., :{t}].reshape(-1); {a}[{upto}:{i}].contiguous(); {a}.unflatten({d}, [-1, 2])
    {a}[{upto}:{size} // 2 * 2].unflatten({d}, [{size} // 2, 2]); {a}.transpose({d}, {e})
    {a}.unsqueeze({d}); {a}.expand_as({b}); {a}.unsqueeze(0).expand([{i}] + list({a}.size()))
"""
COPIES = """
    torch.cat([{a}, {b}], {d}); torch.cat([{a}[{upto}{i}:], {a}[{upto}:{j}]], {d})
    torch.stack([{a}, {b}], {d}); torch.constant_pad_nd({a}, [1, {i}], 1); {a}.roll({i}, {d})
    torch.constant_pad_nd({a}, [0, -{a}.size(-1) % 8]); {a}.flip({d}); {a}.triu({i})
    torch.nn.functional.pad({a}, [2, m], mode="reflect"); {a}.repeat_interleave(2, {d})
    {a}.index_select({d}, torch.arange({i})); torch.arange({i}, {j}, 2) * 1.0
    torch.ones({i}, {size}); {a}.index_add({d}, torch.arange({size}) // 2, {a})
    torch.nn.functional.interpolate({a}, scale_factor=2.0)
"""
WRITES = """
    {a}.add_({b}); {a}[{upto}{i}:].zero_(); {a}[{upto}:{t}].add_(1); {a}.select({d}, {i}).neg_()
    {a}[..., :{t}].reshape(-1).add_(1); {a}[{upto}:{i}].copy_({a}[{upto}-({i}):] * 2)
    {a}[{upto}:2].copy_({a}[{upto}-2:])
"""
PRODUCTS = """
    {a} @ {b}; {a} @ {b}.transpose(-1, -2); {a}.transpose(-1, -2) @ {b}; {a} @ w_{f}_{o}
    torch.nn.functional.linear({a}, w_{o}_{f}, w_{o}).relu(); {a} @ w_300_{o}[:{a}.size(-1)]
"""
CONVOLUTIONS = """
    torch.conv1d({a}, w_{o}_{c}_3, w_{o}); torch.conv1d({a}, w_{o}_{c}_4, None, 2, 1)
    torch.conv2d({a}, w_{o}_{c}_3_3, w_{o}, 1, 1).relu(); torch.conv2d({a}, w_{o}_{c}_3_3)
    torch.conv2d({a}, w_{o}_{c}_3_3, None, 2, 1); torch.conv2d({a}, w_{o}_{c}_1_1)
    torch.conv2d({a}, w_{c}_1_3_3, None, 1, 2, 2, {c}); torch.conv1d({a}, {b}[:3, :, :3])
    torch.conv_transpose1d({a}, w_{c}_{o}_4, None, 2, 1)
    torch.conv_transpose2d({a}, w_{c}_3_3_3, None, 2)
"""
POOLS = """
    torch.max_pool2d({a}, 3, 2, 1, ceil_mode=True); torch.max_pool1d({a}, 2, 3, 1, 1, True)
    torch.nn.functional.adaptive_max_pool1d({a}, [3])
"""
DISCRETE = """
    torch.where({a} > 0, {a}, {b}); {a}.argmax({d}) * 1.0; {a}.sort({d})[0]; {a} % 5
    {a}.topk({i}, {d})[0]; {a}.masked_fill(torch.arange({a}.size(-1)) >= {i}, 3)
"""
INEXACT = """
    {a}.mean({d}); {a}.softmax({d}); {a}.clamp(-2, 2).var({d}); {a} / {size}; {a}.tanh()
    torch.layer_norm({a}, [{a}.size(-1)], eps=0.5); torch.group_norm({a}, 1, eps=0.5)
    torch.adaptive_avg_pool1d({a}, 3); torch.nn.functional.avg_pool2d({a}, 3, 2, 1, True, False)
    torch.nn.functional.scaled_dot_product_attention({a}.tanh(), {b}.tanh(), {b}.tanh())
    torch.nn.functional.scaled_dot_product_attention({a}.tanh(), {b}.tanh(), {b}, is_causal=True)
    torch.nn.functional.interpolate({a}.clamp(-2, 2), scale_factor=2.0, mode="bilinear")
"""
RECURRENT = (
    "torch.gru({a}[:, :9], torch.zeros(1, {a}.size(0), 4), [w_12_{f} / 4, w_12_4], "
    "False, 1, 0.0, False, False, True)[0]"
)
SUBJECTS = [
    Subject(ARITHMETIC, 5),
    Subject(SLICES, 4),
    Subject(RESHAPES, 3),
    Subject(COPIES, 2),
    Subject(WRITES, 1),
    Subject(PRODUCTS, 3),
    Subject(CONVOLUTIONS, 4),
    Subject(POOLS, 1),
    Subject(DISCRETE, 1, "discrete"),
    Subject(INEXACT + RECURRENT, 3, "inexact"),
]
# A trace keeps only the first call's answer to these.
DECIDED_IN_PYTHON = re.compile(r" if |(?<![\w.])(min|max|int|list|alternating_sums)\(")


@dataclass(frozen=True)
class _Call:
    sizes: dict  # each axis, and the integer arguments n and m
    odd_extent: tuple = ()  # an input, one of its dims, and the extent that it alone has there
    gapped: int | None = None  # an input that is a slice of wider rows
    flipped: int | None = None  # an input in the other memory order than the program's usual one
    shares_memory: bool = False  # the second input is the first, if their shapes are equal

    def arguments(self, family, transposed, generator):
        tensors = []
        for index, axes in enumerate(family):
            shape = [self.sizes[axis] for axis in axes]
            if self.odd_extent[:1] == (index,):
                shape[self.odd_extent[1]] = self.odd_extent[2]
            order = list(range(len(shape)))
            if (index in transposed) != (index == self.flipped):
                order.append(order.pop(max(len(order) - 3, 0)))  # channels last, or by columns
            *outer, inner = (shape[dim] for dim in order)
            rows = [*outer, inner + (index == self.gapped)]
            stored = torch.randint(-3, 4, rows, generator=generator).float()[..., :inner]
            tensors.append(stored.permute([order.index(dim) for dim in range(len(order))]))
        if self.shares_memory and tensors[1].shape == tensors[0].shape:
            tensors[1] = tensors[0]
        return (*tensors, self.sizes["n"], self.sizes["m"])


def _draw_base(rng, family, channels, is_square, multiple, is_small):
    while True:
        h, w = (
            rng.randint(2, 6) if is_small else rng.choice(TILE_EDGES) + rng.randint(-1, 1)
            for _ in range(2)
        )
        h, w = (math.ceil(extent / multiple) * multiple for extent in (h, h if is_square else w))
        sizes = {"b": rng.choice([1, 2, 2, 3]), "c": channels, "h": h, "w": w, "1": 1}
        if all(math.prod(map(sizes.get, axes)) <= MOST_INPUT_ELEMENTS for axes in family):
            n = rng.choice([h, w, h - 1, w - 1, min(h, w) // 2, 2])
            return _Call(sizes | {"n": n, "m": rng.randint(-2, 3)})


def _draw_neighbour(rng, family, base):
    sizes, index = base.sizes, rng.randrange(len(family))
    axis = rng.choice([axis for axis in "bhhww" if axis in "".join(family)])
    dim = rng.randrange(len(family[index]))
    extent = sizes[family[index][dim]]

    def resized(name, size):
        return replace(base, sizes=sizes | {name: size})

    return rng.choice(
        [
            *[resized(axis, sizes[axis] + 1), resized(axis, sizes[axis] - 1)] * 4,
            resized(axis, sizes[axis] + rng.randint(2, 4)),
            resized(axis, 0),
            resized(axis, 1),
            resized("h", sizes["w"]) if sizes["w"] < 70 else resized("w", sizes["h"]),
            *[resized("n", sizes["n"] + 1), resized("n", sizes["n"] - 1)],
            resized("n", rng.choice([0, 1, -sizes["n"], sizes[axis], sizes[axis] + 1])),
            *[resized("m", -sizes["m"] - 1), resized("m", sizes["m"] + 1)],
            replace(base, odd_extent=(index, dim, rng.choice([1, extent + 1]))),
            replace(base, gapped=index),
            replace(base, flipped=index),
            replace(base, shares_memory=True),
        ]
    )


class _SizedBuilder(Builder):
    is_traced = False

    def fields(self, values):
        fields = super().fields(values)
        a, d = fields["a"], fields["d"]
        shape = values[a].shape or (1,)
        fields |= {
            "size": f"{a}.size({d})",
            "t": max(shape[d] + self.rng.choice([-2, -1, -1, 0, 0, 1]), 0),
            "upto": ":, " * d,
            "c": shape[min(1, len(shape) - 1)],
            "f": shape[-1],
            "o": self.rng.choice([1, 5, 16, 17, 32]),
        }
        for name, table in (("i", INTEGERS), ("j", INTEGERS), ("test", TESTS)):
            fields[name] = self.pick(table).format(**fields)
        return fields

    def pick(self, table):
        usable = [e for e in entries(table) if not (self.is_traced and DECIDED_IN_PYTHON.search(e))]
        return self.rng.choice(usable)


def draw_sized_program(seed, traced=False):
    """A program to trace takes its integers as tensors, since a trace would make them constants."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    family = rng.choice(FAMILIES)
    transposed = {index for index in range(len(family)) if rng.random() < 0.2}
    habits = rng.choice([3, 8, 16, 32]), rng.random() < 0.3, rng.choice([1, 1, 2, 4])
    calls = []
    for cluster in rng.sample(range(CLUSTERS), CLUSTERS):
        base = _draw_base(rng, family, *habits, is_small=cluster == 0)
        calls += [base, *(_draw_neighbour(rng, family, base) for _ in range(NEIGHBOURS))]
    calls = [call.arguments(family, transposed, generator) for call in calls]

    parameters = ["v0", "v1", "v2", "n: int", "m: int"]
    builder = _SizedBuilder(rng, parameters, calls, len(calls) * 2 // 3, GREATEST_VALUE)
    builder.is_traced = traced
    program = builder.build(SUBJECTS, rng.randint(4, 9))
    if traced:
        program.calls = [(*tensors, torch.tensor(n), torch.tensor(m)) for *tensors, n, m in calls]
    return program

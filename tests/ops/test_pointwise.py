"""Pointwise ops: values, promotion and layout. The OpInfo sweep goes through them one by one."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

import torch_braid
from checks import assert_agrees, check

INF, NAN = math.inf, math.nan
SPECIAL = [0.0, -0.0, 0.3, -0.5, 1.0, -1.0, 2.5, -7.0, 40.0, -110.0, 1e30, INF, -INF, NAN]
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def every_pair(left, right, dtype=torch.float32):
    pairs = torch.tensor(list(itertools.product(left, right)), dtype=dtype)
    return pairs[:, 0].contiguous(), pairs[:, 1].contiguous()


@pytest.mark.every_target
@pytest.mark.parametrize("length", [1, 7, 16, 67, 4099])
def test_a_chain_is_one_launch_at_any_length(length):
    def f(x, y):
        return torch.where(x > y, x * 2 - y, (x + y).relu()) / (y.abs() + 1)

    check(f, torch.randn(length), torch.randn(length), launches=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_activations_follow_eager_on_special_values(dtype):
    activations = [
        *(F.relu, F.relu6, F.hardtanh, F.leaky_relu, F.hardsigmoid, F.hardswish, F.hardshrink),
        *(F.elu, F.selu, F.celu, F.silu, F.mish, F.softplus, F.logsigmoid, F.softshrink),
        *(torch.sigmoid, torch.tanh, lambda x: F.gelu(x, approximate="tanh")),
    ]
    x = torch.tensor(SPECIAL * 5).to(dtype)
    check(lambda x: tuple(activation(x) for activation in activations), x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_at_every_step(dtype):
    def f(a, b):
        return (a * b + a).long(), (a - b) // 3, (-a).float(), a.abs() % 7, a**3, (a ^ ~b) >> 2

    limits = torch.iinfo(dtype)
    edges = [limits.min, limits.min + 1, 0, 1, 100, limits.max - 1, limits.max]
    check(f, *every_pair(edges, edges, dtype))


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32, torch.float64])
def test_quotients_and_remainders_have_eager_signs(dtype):
    def f(a, b):
        return a // b, a % b, torch.div(a, b, rounding_mode="trunc"), torch.fmod(a, b), a / b

    check(f, *every_pair([-9, -6, -1, 0, 2, 6, 13], [-4, -3, -1, 1, 3, 5], dtype), mode="script")


def test_float_quotients_follow_eager_on_special_values():
    finite_or_not = [value for value in SPECIAL if value != 1e30]
    check(lambda a, b: (a // b, a % b), *every_pair(finite_or_not, finite_or_not), mode="trace")


def test_nan_wins_in_minimum_and_clamp_but_not_in_fmin():
    def f(a, b):
        return a.minimum(b), a.maximum(b), a.fmin(b), a.fmax(b), a.clamp(min=b), a.clamp(-1, 2)

    check(f, *every_pair(SPECIAL, SPECIAL))


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_take_eager_shortcuts(dtype):
    def f(x):
        return tuple(x**power for power in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 2.5))

    check(f, torch.tensor([0.0, 0.5, -2.0, 3.0, INF, -INF, NAN] * 10, dtype=dtype))


def test_every_pair_of_dtypes_promotes_as_in_eager():
    def f(a, b):
        return a * b, a < b

    samples = [torch.tensor([0, 1, 5, 100]).to(dtype) for dtype in (torch.bool, *INTEGERS, *FLOATS)]
    pairs = list(itertools.combinations(samples, 2))[::2]
    check(f, *pairs[0], also=pairs[1:] + [(a, b[2]) for a, b in pairs[::3]], mode="script")


def test_numbers_raise_the_category_but_not_the_width():
    def f(flags, small, half, wide):
        return flags + 2, flags * 0.5, small + 300, small * wide, half * wide, half + 1e-4

    inputs = torch.rand(19) > 0.5, torch.arange(19).byte(), torch.randn(19).half()
    for mode in ("trace", "script"):
        check(f, *inputs, torch.tensor(1.1, dtype=torch.float64), mode=mode)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
@pytest.mark.parametrize(
    "expression",
    [
        "x.clamp(k, 5), x.clamp(max=k)",
        "x < k, x == k, x + k, x // k, x % k, x & k",
        "x.masked_fill(x > 2, k), torch.where(x > 2, x, k), torch.full_like(x, k)",
        "torch.threshold(x, k, 1), torch.threshold(x, 2, k)",
        "x.add(x, alpha=k), x.sub(x, alpha=k), x.addcmul(x, x, value=k)",
    ],
)
def test_numbers_outside_the_dtype_wrap_or_raise_as_in_eager(expression, dtype):
    source = f"def f(x, k: int):\n  return {expression}\n"
    unfused, program = (torch.jit.CompilationUnit(source).f for _ in range(2))
    torch_braid.fuse_(program)
    with torch.jit.optimized_execution(False):
        for k in (3, -1, -200, 200, 300):
            assert_agrees(program, unfused, torch.arange(0, 250, 3).to(dtype), k)
    assert torch_braid.stats()["kernel_launches"] > 0


def test_integers_become_the_default_dtype():
    def f(x):
        return x / 2, x.sqrt(), x * 1.5, torch.ones(3) + x.sum()

    fused = check(f, torch.arange(9), mode="script")
    torch.set_default_dtype(torch.float64)
    try:
        assert [result.dtype for result in fused(torch.arange(9))] == [torch.float64] * 4
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_round_after_each_op_to_the_same_bits(dtype):
    def f(x, y):
        return ((x * y + x) / 3.3 - y) * 0.1 + 0.7

    x, y = (torch.randn(1001).to(dtype) * 9 for _ in range(2))
    assert torch.equal(check(f, x, y)(x, y), f(x, y))


def test_casts_keep_their_rounding_and_truncation():
    def f(x):
        return x.half().float(), x.bfloat16().double(), x.int().float(), x.bool().long()

    x = torch.tensor([0.0, 0.4, -0.6, 2.5, -3.999, 2049.0, 70000.0] * 10)
    torch.testing.assert_close(check(f, x)(x), f(x), rtol=0, atol=0)


def test_results_keep_the_order_of_their_operands_dimensions():
    def f(x, y):
        return x * y, y - x, torch.where(y > 0, x, 1.0), x.masked_fill(y > 0, 2), x.double()

    shape = (2, 3, 4, 5)
    layouts = [
        torch.randn(shape).contiguous(memory_format=torch.channels_last),
        torch.randn(shape[::-1]).permute(3, 2, 1, 0),
        torch.randn(2, 3, 4, 10)[..., ::2],
        torch.randn(3, 1, 1).expand(shape),
        torch.randn(4, 1),
    ]
    pairs = list(itertools.permutations(layouts, 2))
    check(f, *pairs[0], also=pairs[1:], mode="script")


def test_empty_and_zero_dim_operands_broadcast():
    def f(a, b):
        return (a + b).exp()

    shapes = [((), ()), ((0, 3), (3,)), ((2, 1), (0,)), ((), (4,))]
    calls = [(torch.randn(a), torch.randn(b)) for a, b in shapes]
    check(f, *calls[0], also=calls[1:], mode="script")


def test_factories_have_eager_values_and_dtypes():
    def f(x):
        n = x.size(0)
        ramp = torch.arange(n) + torch.arange(0.5, n + 0.5) * torch.linspace(-1, 1, n)
        return (
            x + ramp,
            torch.eye(n) * x,
            torch.full([n], 3) + x.new_ones([2, 1]),
            torch.tensor([n, 2]),
        )

    check(f, torch.randn(7), also=[(torch.randn(1),), (torch.randn(20).double(),)], mode="script")


def test_scalars_that_only_feed_arithmetic_share_one_plan():
    def step(p, g, rate: float, beta: float, count: int):
        return torch.add(p, g.clamp(max=rate), alpha=-rate / (1 - beta**count)) * count

    p, g = torch.randn(33), torch.randn(33)
    calls = [(p, g, 0.1 / count, 0.9, count) for count in range(1, 6)]
    check(step, *calls[0], also=calls[1:], mode="script")
    assert torch_braid.stats()["plans_built"] == 1


def test_a_scalar_that_overflows_the_dtype_raises_even_after_one_that_fits():
    def f(x, value: float):
        return x.masked_fill(x > 0, value)

    x = torch.randn(9).half()
    check(f, x, -1.0, also=[(x, -1e9), (x, -INF), (x, 2.0)], mode="script", raises=True)

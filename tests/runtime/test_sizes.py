"""Plans leave sizes free, and their guards keep each call from a plan that is wrong for it."""

import copy
import itertools
import math
import os
import signal
import threading
import time

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import torch_braid
from checks import assert_agrees, assert_same_bits, check
from torch_braid import torchscript


def plans():
    return torch_braid.stats()["plans_built"]


def encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return nn.Sequential(nn.Embedding(50, 32), layer).eval()


def tokens(batch, length):
    return torch.randint(50, (batch, length))


@pytest.mark.every_target
@pytest.mark.parametrize("mode", ["compile", "trace"])
def test_one_plan_serves_a_class_of_batches_and_lengths(mode):
    others = [(tokens(2 + length % 6, length),) for length in (32, 33, 47, 48, 64, 65, 127)]
    check(encoder(), tokens(3, 40), mode=mode, also=others)
    assert plans() == 1


@pytest.mark.every_target
def test_a_few_plans_serve_images_of_many_sizes():
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, 2, 1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 5, 1, 2, groups=16),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    ).eval()
    others = [(randn(1, 3, 32 + 7 * k, 127 - 5 * k),) for k in range(12)]
    check(model, randn(1, 3, 50, 60), mode="compile", also=others)
    assert plans() == 1


def test_a_position_is_free_too():
    def step(cache, x, position: int):
        cache[:, position : position + x.size(1)] = x
        return cache[:, : position + x.size(1)].softmax(1).sum(1) * position

    cache, x = randn(2, 200, 8), randn(2, 1, 8)
    check(step, cache, x, 40, mode="script", also=[(cache, x, p) for p in range(41, 120, 3)])
    assert plans() == 1


def test_a_size_that_only_the_host_can_compute_is_free():
    def as_square(x):
        side = int(math.sqrt(x.size(0)))
        return x[: side * side].view(side, side).sum(0) / math.log(x.size(0))

    check(as_square, randn(150), mode="script", also=[(randn(n),) for n in range(128, 512, 29)])
    assert plans() == 1


def test_traced_arithmetic_on_sizes_is_free():
    def pool_halves(x):
        half = (x.size(0) + 1) // 2
        root = torch.div(x.size(0) * 3, 7, rounding_mode="trunc")
        return x[:half].sum(0) * x.size(0) ** -0.5, x[:root] + 1

    check(pool_halves, randn(150, 9), also=[(randn(n, 9),) for n in range(128, 512, 29)])
    assert plans() == 1


def test_rows_of_a_wider_tensor_share_a_plan():
    others = [(randn(n, 2 * n)[:, :n].t(),) for n in range(33, 60, 5)]
    check(lambda x: x.softmax(0) + 1, randn(40, 70)[:, :40].t(), also=others)
    assert plans() == 1


def test_sizes_are_returned_as_each_call_has_them():
    def measure(x):
        y = x * 2
        return y, y.size(0) * 3, list(y.size())[:1] + [7], y.size(0) / 8, y.stride(0) > 20

    others = [(randn(n, n + 1),) for n in (9, 19, 20, 30)]
    check(measure, randn(10, 11), mode="script", also=others)


# Each program has one kind of guard, and calls that differ only in what it guards.
def broadcasts(x, y):
    return x[8:] + y


def compares(x, y):
    return x.sum() * 2 if x.size(0) < y.size(0) else y.sum() * 3


def tells_apart(x, y):
    return x.sum() * 2 if x.size(0) != y.size(0) else x + y


def divides(x, y):
    return x.view(-1, 4).sum(0) if x.size(0) % 4 == 0 else x * 2


def clamps(x, y):
    return x[:20] * 2


def counts(x, y):
    return torch.cat(x.split(8)[::-1]) * 2


def computes_on_the_host(x, y):
    return x * 2 if math.sqrt(x.size(0)) > 4.2 else x * 3


@pytest.mark.parametrize(
    "program", [broadcasts, compares, tells_apart, divides, clamps, counts, computes_on_the_host]
)
def test_guards_keep_calls_apart(program):
    pairs = [(20, 12), (9, 12), (12, 12), (17, 9), (28, 20), (9, 30), (31, 23), (16, 8)]
    if program is broadcasts:
        pairs.remove((12, 12))
    calls = [(randn(a), randn(b)) for a, b in pairs]
    for order in (calls, calls[::-1]):
        check(program, *order[0], mode="script", also=order[1:])


def test_sizes_that_must_be_equal_are_checked_on_every_call():
    others = [(randn(9), randn(9)), (randn(10), randn(11))]
    check(lambda x, y: x + y, randn(12), randn(12), also=others, raises=True)


def test_the_bits_do_not_depend_on_the_sizes_that_came_before():
    model, calls = encoder(), [tokens(2, length) for length in (33, 127, 64, 9, 300)]
    forwards, backwards = (torch_braid.compile(model, calls[0]) for _ in range(2))
    first = [forwards(call) for call in calls]
    for call, expected in zip(calls[::-1], first[::-1]):
        assert_same_bits(backwards(call), expected)


def test_many_shapes_make_few_plans():
    compiled = torch_braid.compile(nn.Sequential(nn.Linear(8, 8), nn.Softmax(1)), randn(2, 9, 8))
    for batch in range(1, 21):
        for length in range(1, 501):
            compiled(torch.empty(batch, length, 8))
    assert plans() <= 36
    assert torch_braid.stats()["group_calls"] == 10_000


def test_threads_call_one_plan_at_different_sizes():
    model = encoder()
    compiled, errors = torch_braid.compile(model, tokens(2, 40)), []

    def serve(first):
        try:
            for length in range(first, 127, 9):
                ids = tokens(2, length)
                with torch.no_grad():
                    torch.testing.assert_close(compiled(ids), model(ids), atol=1e-4, rtol=1e-4)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=serve, args=(32 + k,)) for k in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert not errors
    assert plans() == 1
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_large_stride_does_not_make_a_large_plan():
    model = nn.ConvTranspose3d(2, 2, 32, stride=32).eval()
    compiled = check(model, randn(1, 2, 2, 2, 2), mode="compile")
    assert len(torch_braid.explain(compiled, randn(1, 2, 2, 2, 2)).kernels) < 10


def test_explain_names_the_free_sizes_and_the_guard_that_failed():
    def attend(x):
        return (x @ x.t()).softmax(1)

    compiled = torch_braid.compile(torchscript.script(attend))
    (first,) = torch_braid.explain(compiled, randn(40, 3)).plans
    assert (first.free_sizes, first.cause) == (["32 <= x.size(0) <= 127"], "")
    report = torch_braid.explain(compiled, randn(200, 3))
    assert report.plans[0].cause == "the guard 32 <= x.size(0) <= 127 met 200"
    assert "128 <= x.size(0) <= 511" in str(report)


@pytest.fixture
def ctrl_c_raises():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_is_heard_while_a_plan_is_made(ctrl_c_raises):
    def deep(x):
        for _ in range(60):
            for _ in range(60):
                x = F.layer_norm(x @ x, [4]).softmax(0)
        return x

    compiled, x = torch_braid.compile(torchscript.script(deep)), randn(4, 4)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(x)
        time.sleep(5)
    assert plans() == 0


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(1, 4, 9)
        self.register_buffer("tail", randn(1, 1, 8))

    def forward(self, block):
        padded = torch.cat([self.tail, block], 2)
        self.tail.copy_(padded[:, :, -8:])
        return self.convolution(padded).tanh()


@pytest.mark.parametrize("fuse", [torch_braid.compile, torch_braid.fuse_])
def test_no_call_in_a_prepared_range_plans_or_compiles(fuse):
    model = Filter().eval()
    fused = fuse(torchscript.script(copy.deepcopy(model)))
    with torch.no_grad():
        torch_braid.prepare(fused, lambda n: randn(1, 1, n), range(1, 600))
    torch_braid.reset_stats()
    for length in (599, 1, 2, 7, 8, 9, 64, 300):
        assert_agrees(fused, model, randn(1, 1, length))
    counts = torch_braid.stats()
    assert (counts["plans_built"], counts["kernels_compiled"], counts["fallback_ops"]) == (0, 0, 0)
    assert counts["kernel_launches"] > 0


def test_prepared_plans_are_never_dropped():
    compiled = torch_braid.compile(nn.ReLU(), randn(3))
    torch_braid.prepare(compiled, randn, [3])
    for shape in itertools.product([2, 9], *[[1, 2, 3, 4]] * 4):
        compiled(randn(shape))
    assert plans() > 256
    torch_braid.reset_stats()
    compiled(randn(3))
    assert plans() == 0


def test_prepare_says_what_it_takes():
    with pytest.raises(TypeError, match="what compile or fuse_ returned"):
        torch_braid.prepare(nn.ReLU(), randn, range(3))
    with pytest.raises(TypeError, match="function from sizes"):
        torch_braid.prepare(torch_braid.compile(nn.ReLU(), randn(3)), randn(3), range(3))

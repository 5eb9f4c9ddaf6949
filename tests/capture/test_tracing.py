"""`compile` traces the model itself, leaves it as it was, and follows the state that it keeps."""

import collections
import copy
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import torch_braid
from checks import reloaded
from torch_braid import torchscript

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def kernels_ran():
    with torch.no_grad():
        yield
    assert torch_braid.stats()["kernel_launches"] > 0


def assert_same_stream(model, blocks):
    """The compiled model, a copy and a saved file each continue from the model's present state."""
    compiled = torch_braid.compile(model, blocks[0])
    candidates = [compiled, copy.deepcopy(compiled), reloaded(compiled)]
    for block in blocks:
        expected = model(block)
        for candidate in candidates:
            assert_close(candidate(block), expected)


def test_features_that_a_hook_keeps_are_fresh():
    body, features = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)), {}
    body[1].register_forward_hook(lambda module, inputs, output: features.update(middle=output))

    def extract(x):
        body(x)
        return features["middle"] * 2

    compiled, x = torch_braid.compile(extract, torch.randn(3, 4)), torch.randn(3, 4)
    assert features == {}
    assert_close(compiled(x), extract(x))


def test_a_replaced_forward_owns_the_weights_that_it_uses():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU()), torch.randn(3, 4)
    plain, offset = model[0].forward, nn.Parameter(torch.randn(4))
    model[0].forward = lambda x: plain(x) + offset + model[0].bias.data
    compiled, expected = torch_braid.compile(model, x), model(x)
    for tensor in (offset, *model.parameters()):
        tensor.zero_()
    assert_close(compiled(x), expected)


def test_attributes_need_not_be_copyable():
    class Opaque(tuple):
        __iter__ = __len__ = __reduce_ex__ = None

    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    model.lock, model.pending, model.opaque = threading.Lock(), (i for i in ()), Opaque([x])
    with torch.enable_grad():
        model.last = model(x)
    assert_close(torch_braid.compile(model, x)(x), model(x))


@pytest.mark.parametrize("fails", [False, True])
def test_all_that_the_trace_touched_is_put_back(fails):
    class Notes:
        __slots__ = ("last",)

    class Busy(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.weight = nn.BatchNorm1d(4), nn.Parameter(torch.full((4,), 3.0))
            self.history, self.recent = [], collections.deque([None], maxlen=1)
            self.notes, self.ranks, self.visits = Notes(), set(), np.zeros(2)

        def forward(self, x):
            self.weight.data.clamp_(max=1)
            self.output = self.notes.last = y = self.norm(x) * self.weight
            self.history.append(y), self.recent.append(y), self.ranks.add(y.dim())
            self.visits[0] = 1
            assert not fails
            return y

    model, x = Busy(), torch.randn(8, 4)
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    versions = [tensor._version for tensor in model.buffers()]
    if fails:
        with pytest.raises(AssertionError):
            torch_braid.compile(model, x)
    compiled = torch_braid.compile(nn.Tanh() if fails else model, x)
    assert_close(model.state_dict(), state)
    assert [tensor._version for tensor in model.buffers()] == versions
    assert (model.history, list(model.recent), model.ranks) == ([], [None], set())
    assert not (hasattr(model, "output") or hasattr(model.notes, "last") or model.visits.any())
    assert torch.equal(torch.get_rng_state(), generator)
    assert_close(compiled(x), x.tanh() if fails else model(x))


class Delay(nn.Module):
    def __init__(self, as_buffer):
        super().__init__()
        self.conv = nn.Conv1d(2, 2, 3)
        (self.register_buffer if as_buffer else self.__setattr__)("tail", torch.zeros(1, 2, 2))

    def forward(self, x):
        x = torch.cat([self.tail, x], 2)
        self.tail = x[..., -2:]
        return self.conv(x)


@pytest.mark.parametrize("as_buffer", [True, False])
def test_a_rebound_tensor_reaches_the_next_call(as_buffer):
    model = nn.Sequential(Delay(as_buffer), nn.Tanh(), Delay(as_buffer))
    assert_same_stream(model, torch.randn(3, 1, 2, 8))


def test_rebound_tuples_swaps_and_closures_reach_the_next_call():
    cell, state = nn.LSTMCell(4, 4), (torch.zeros(1, 4), torch.zeros(1, 4))
    taps = [torch.zeros(1, 4), torch.ones(1, 4)]

    def step(x):
        nonlocal state
        state = cell(x, state)
        y = state[0] + taps[0] / 2 + taps[1] / 4
        taps[:] = x * 1, taps[0]
        return y

    assert_same_stream(step, torch.randn(4, 1, 4))


def lazy_start(self, x):
    self.state = x if self.state is None else self.state + x
    return self.state * 2


def counted(self, x):
    self.state = (self.state or 0) + 1
    return x * (2 if self.state > 5 else 3)


def flagged(self, x):
    y, self.state = x * (2 if self.state else 3), True
    return y


@pytest.mark.parametrize("forward", [lazy_start, counted, flagged])
def test_state_that_a_graph_cannot_follow_is_named(forward):
    inner = type("Stateful", (nn.Module,), {"state": None, "forward": forward})()
    model, x = nn.Sequential(collections.OrderedDict(inner=inner)), torch.randn(3)
    with pytest.warns(UserWarning, match=r"rebinds inner\.state,") as said:
        compiled = torch_braid.compile(model, x)
    assert said[0].filename == __file__
    assert_close(compiled(x), model(x))


def test_a_tensor_made_from_a_literal_is_new_on_each_call():
    def total(x):
        return torch.tensor([1.0, 2.0]).add_(x) * 2

    assert_same_stream(total, torch.randn(3, 2))


class Meter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("levels", torch.zeros(8))
        self.register_buffer("upper", self.levels[4:])

    def forward(self, x):
        self.upper.add_(x)
        return self.levels * 2


class Clock(nn.Module):
    def __init__(self):
        super().__init__()
        self.ticks, self.seen = 0, [0]

    def forward(self, x):
        self.ticks += 1
        self.seen.append(self.ticks)
        return x * self.ticks + len(self.seen)


@pytest.mark.parametrize("convert", [lambda m: m, torchscript.script])
def test_buffers_keep_the_storage_that_they_share(convert):
    assert_same_stream(convert(Meter()), torch.randn(3, 4))


def test_scripted_children_start_from_their_state():
    model = nn.Sequential(torchscript.script(Clock()), torchscript.script(Meter()), nn.Tanh())
    model(torch.randn(4) / 9)
    assert_same_stream(model, torch.randn(3, 4) / 9)


@pytest.mark.parametrize("convert", [lambda m: m, torchscript.script])
@pytest.mark.parametrize(("made_in", "compiled_in"), [(True, False), (False, True), (True, True)])
def test_state_can_be_written_whatever_mode_it_came_from(convert, made_in, compiled_in):
    x, eager = torch.randn(4), Meter()
    with torch.inference_mode(made_in):
        model = convert(Meter())
    with torch.inference_mode(compiled_in):
        compiled = torch_braid.compile(model, x)
    for _ in range(2):
        assert_close(compiled(x), eager(x))
    assert not model.levels.any()

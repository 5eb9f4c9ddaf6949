"""An accelerated model is the same model, and stays true to its Python code."""

import contextlib
import copy
import dataclasses
import functools
import gc
import itertools
import pathlib
import pickle
import random
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers
import torch
from torch import nn
from torch.testing import assert_close

import torch_braid
from torch_braid import accelerate, restore

GAIN = 2.0
SETTINGS = types.SimpleNamespace(offset=0.0)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


class Net(nn.Module):
    """A linear layer, inside whatever `body` does."""

    exponent = 1

    def __init__(self, body=lambda self, x: self.layer(x).tanh()):
        super().__init__()
        self.layer, self.body = nn.Linear(4, 4), body

    def forward(self, *args, **kwargs):
        return self.body(self, *args, **kwargs)


def twins(model):
    return accelerate(copy.deepcopy(model)), model


@contextlib.contextmanager
def in_kernels(groups=None):
    """No product is left to ATen in the block."""
    torch_braid.reset_stats()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield
    assert not {"aten::linear", "aten::conv2d"} & {event.name for event in profile.events()}
    counts = torch_braid.stats()
    assert counts["kernel_launches"] > 0 == counts["fallback_ops"]
    assert groups in (None, counts["group_calls"])


def assert_agree(fast, eager, *args, groups=1, **kwargs):
    """Over a few calls, the last of which is served without being captured."""
    for _ in range(3):
        assert_close(fast(*args, **kwargs), eager(*args, **kwargs))
    with in_kernels(groups):
        result = fast(*args, **kwargs)
    assert_close(result, eager(*args, **kwargs))


def test_it_is_the_same_model():
    eager, x = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(1, 2, 5, 5)
    model = copy.deepcopy(eager)
    attributes = [set(vars(module)) for module in model.modules()]
    assert accelerate(model) is model and type(model) is nn.Sequential
    assert torch.equal(model(x), model(x))
    assert_agree(model, eager, x)
    assert_close(model.state_dict(), eager.state_dict())
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin[0].weight.zero_()
        assert twin(x).std((2, 3)).max() == 0
    assert_agree(model, eager, x)
    assert restore(model) is model
    assert [set(vars(module)) for module in model.modules()] == attributes
    torch_braid.reset_stats()
    assert torch.equal(model(x), eager(x)) and torch_braid.stats()["kernel_launches"] == 0


def test_modules_with_their_own_pickling_copy_too():
    fast, eager = twins(nn.LSTM(4, 4))
    x = torch.randn(3, 1, 4)
    assert_agree(fast, eager, x)
    assert_close(pickle.loads(pickle.dumps(fast))(x), copy.deepcopy(fast)(x))


def test_a_dropped_model_is_freed():
    model = accelerate(Net())
    model(torch.randn(4))
    references = [weakref.ref(model), weakref.ref(model.layer.weight)]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="takes an nn.Module, not a function.*torch_braid.compile"):
        accelerate(lambda x: x)
    with pytest.raises(TypeError, match="'strikt' is not an option"):
        accelerate(Net(), strikt=True)


def test_one_graph_serves_all_sizes():
    fast, eager = twins(Net(lambda self, x: self.layer(x).view(x.shape[0] * 2, -1) / x.size(0)))
    fast(torch.randn(3, 4))
    for x in (torch.randn(5, 4), torch.randn(9, 4)):
        with in_kernels(groups=1):
            result = fast(x)
        assert_close(result, eager(x))


def sizes_are_numbers(self, x):
    rows = total = x.shape[0]
    total += 1
    assert isinstance(rows, int) and f"{rows}" in ("2", "3", "7")
    return self.layer(x)[: int(rows * 0.7)] * {2: 5, 3: 6, 7: 8}[rows] * total**-0.5, rows, x.shape


BRANCHES = [
    lambda self, x: self.layer(x) * (2 if x.shape[0] > 2 else 3),
    lambda self, x: sum(self.layer(x)[i] for i in range(len(x))),
    lambda self, x: torch.stack([row * 2 for row in self.layer(x)]),
    lambda self, x: self.layer(x) * (2 if x.sum() > 0 else 3),
    lambda self, x: self.layer(x) * x.sign().max().item(),
    lambda self, x: self.layer(x) * x[0, :2].sign().tolist()[1],
    lambda self, x: self.layer(x) * x[:-1].squeeze().dim(),
    lambda self, x: self.layer(x) * x.t().stride(1) * x[:-1].t().is_contiguous(),
    sizes_are_numbers,
]


@pytest.mark.parametrize("body", BRANCHES)
def test_branches_on_sizes_and_data_are_followed(body):
    fast, eager = twins(Net(body))
    inputs = [torch.rand(2, 4), -torch.rand(3, 4), torch.rand(7, 4)]
    for x in inputs:
        assert_close(fast(x), eager(x))
    with in_kernels():
        results = [fast(x) for x in inputs]
    assert_close(results, [eager(x) for x in inputs])


def test_flags_ranks_dtypes_and_numbers_are_followed():
    def body(self, x, other=None, *, mode="add", step=0):
        y = self.layer(x.float()) * x.ndim + step
        return y if other is None else y * (other is x) if mode == "add" else y - other

    fast, eager = twins(Net(body))
    x, y = torch.randn(2, 3, 4)
    for arguments in [(x,), (x[0],), (x.double(),), (x, x), (x, y)]:
        assert_agree(fast, eager, *arguments)
    assert_agree(fast, eager, x, y, mode="subtract")
    fast(x, step=1), fast(x, step=2)
    with in_kernels(groups=1):
        result = fast(x, step=7)
    assert_close(result, eager(x, step=7))


def set_global(model, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 3.0)


CHANGES = {
    "load_state_dict": lambda model, _: model.load_state_dict(
        {name: torch.full_like(value, 2) for name, value in model.state_dict().items()}
    ),
    "write": lambda model, _: model.layer.weight[2, 1].add_(1),
    "write_data": lambda model, _: model.layer.weight.data.mul_(2),
    "new_data": lambda model, _: setattr(model.layer.weight, "data", torch.eye(4)),
    "parameter": lambda model, _: setattr(model.layer, "bias", nn.Parameter(torch.ones(4))),
    "submodule": lambda model, _: setattr(model, "norm", nn.Tanh()),
    "attribute": lambda model, _: setattr(model.norm, "eps", 0.5),
    "nested_attribute": lambda model, _: model.options["scales"].__setitem__(0, 4.0),
    "class_attribute": lambda _, patch: patch.setattr(Net, "exponent", 2),
    "method": lambda _, patch: patch.setattr(nn.BatchNorm1d, "forward", lambda self, x: -x),
    "global": set_global,
    "global_object": lambda _, patch: patch.setattr(SETTINGS, "offset", 1.0),
    "environment": lambda _, patch: patch.setenv("BRAID_TEST_SIGN", "-1"),
    "train": lambda model, _: model.train(),
    "hook": lambda model, _: model.layer.register_forward_hook(lambda m, x, y: y * 2),
    "pre_hook": lambda model, _: model.register_forward_pre_hook(lambda m, x: x[0] + 1),
}


def configurable(self, x):
    import os

    y = self.norm(self.layer(x)) * GAIN * self.options["scales"][0] + SETTINGS.offset
    return y**self.exponent * int(os.environ.get("BRAID_TEST_SIGN", "1"))


@pytest.mark.parametrize("change", CHANGES)
def test_later_changes_are_followed(change, monkeypatch):
    model, x = Net(configurable), torch.randn(5, 4)
    model.norm, model.options = nn.BatchNorm1d(4), {"scales": [1.5]}
    fast, eager = twins(model.eval())
    before = fast(x)
    for twin in (fast, eager):
        CHANGES[change](twin, monkeypatch)
    assert not torch.allclose(before, copy.deepcopy(eager)(x))
    assert_agree(fast, eager, x, groups=None)
    assert_agree(fast.eval(), eager.eval(), x)


def test_to_and_autocast_are_followed():
    fast, eager = twins(Net())
    x = torch.randn(3, 4)
    assert_agree(fast, eager, x)
    with torch.autocast("cpu"):
        assert_agree(fast, eager, x)
    with torch.inference_mode():
        assert_agree(fast, eager, x)
    assert_agree(fast.double(), eager.double(), x.double())


def test_a_second_accelerate_sees_any_write():
    fast, eager = twins(Net())
    x = torch.randn(3, 4)
    fast(x)
    for model in (fast, eager):
        model.layer.weight.data[2, 1] = 5
    assert_agree(accelerate(fast), eager, x)


def test_weights_that_change_on_every_call_stop_being_packed():
    fast, eager = twins(Net())
    x = torch.randn(3, 4)
    for step in range(8):
        for model in (fast, eager):
            model.layer.weight.mul_(0.9)
        with in_kernels() if step > 4 else contextlib.nullcontext():
            result = fast(x)
        assert_close(result, eager(x))


def test_gradients_are_right_and_frozen_parts_stay_fast():
    fast, eager = twins(nn.Sequential(Net().requires_grad_(False), nn.Linear(4, 1)))
    x = torch.randn(3, 4)
    fast(x)
    torch_braid.reset_stats()
    with torch.enable_grad():
        for model in (fast, eager):
            model(x).sum().backward()
    assert torch_braid.stats()["group_calls"] == 1
    assert_close(fast[1].weight.grad, eager[1].weight.grad)


@dataclasses.dataclass
class Memory:
    steps: int = 0
    rows: torch.Tensor | None = None


def test_results_keep_their_types_and_arguments_are_updated():
    def body(self, x, memory, log):
        y = self.layer(x.mul_(2))
        memory.rows = y if memory.rows is None else torch.cat([memory.rows, y])
        memory.steps += x.shape[0]
        log["last"] = y
        return Memory(memory.steps, y), memory, y.max(0), self.layer.bias

    fast, eager = twins(Net(body))
    ours, theirs = Memory(), Memory()
    for step, x in enumerate(torch.randn(5, 2, 4)):
        twin, log = x.clone(), {}
        with in_kernels() if step > 2 else contextlib.nullcontext():
            new, same, largest, bias = fast(x, ours, log)
        expected = eager(twin, theirs, {})
        assert same is ours and log["last"] is new.rows and bias is fast.layer.bias
        assert (type(new), type(ours.steps), new.steps) == (Memory, int, theirs.steps)
        assert_close((x, ours.rows, largest.values), (twin, theirs.rows, expected[2].values))


def rebinds(self, x):
    self.state = self.layer(x + self.state)
    return self.state


def writes(self, x):
    self.state.add_(1)
    return self.layer(x) * (2 if self.state.sum() % 8 == 0 else 3)


def counts(self, x):
    self.exponent += 1
    return self.layer(x) * self.exponent


def decays(self, x):
    self.layer.weight.data.mul_(0.9)
    return self.layer(x)


@pytest.mark.parametrize("body", [rebinds, writes, counts, decays])
def test_state_advances_once_for_each_call(body):
    model = Net(body)
    model.state = torch.zeros(4)
    fast, eager = twins(model)
    assert_agree(fast, eager, torch.randn(4), groups=None)
    assert_agree(fast, eager, torch.randn(4), groups=None)
    assert_close((fast.state, fast.exponent), (eager.state, eager.exponent))


def test_hooks_that_keep_features_see_every_call():
    fast, eager = twins(nn.Sequential(Net(), nn.Tanh(), Net()))
    latest, history = {}, []
    fast[0].register_forward_hook(lambda module, x, y: latest.update(y=y))
    for x in torch.randn(3, 4):
        fast(x)
        assert_close(latest["y"], eager[0](x))
    fast[1].register_forward_hook(lambda module, x, y: history.append(y))
    assert_agree(fast, eager, x, groups=2)
    assert_close(history, [eager[:2](x)] * 4)


def test_random_ops_draw_what_eager_draws():
    fast, eager = twins(
        Net(lambda self, x: self.layer(x) + torch.randn(4) * (torch.rand(()) < 0.5 or 2))
    )

    def draws(model):
        torch.manual_seed(1)
        return [model(torch.ones(4)) for _ in range(8)]

    assert_close(draws(fast), draws(eager))
    assert torch_braid.stats()["kernel_launches"] > 0


IMPURE = {
    "print": lambda self, x: print("called") or self.layer(x),
    "random": lambda self, x: self.layer(x) * (random.random() < 0.8),
    "rand": lambda self, x: self.layer(x) * (np.random.rand() < 0.8),
    "ticks": lambda self, x: self.layer(x) * (next(self.ticks) // 3),
    "numpy": lambda self, x: self.layer(torch.from_numpy(np.sort(x.numpy()))),
    "something else": lambda self, x: self.layer(x) * (type(x.shape[0]) is int),
}


@pytest.mark.parametrize("cause", IMPURE)
def test_what_cannot_be_captured_runs_as_before_and_is_explained(cause, capsys):
    def calls(model):
        random.seed(0), np.random.seed(0)
        model[0].ticks = itertools.count()
        return [model(x) for x in inputs], capsys.readouterr().out.count("called")

    fast, eager = twins(nn.Sequential(Net(IMPURE[cause]), Net()))
    inputs = torch.randn(12, 4)
    assert_close(calls(fast), calls(eager))
    with in_kernels(groups=2):
        fast(inputs[0])
    report = torch_braid.explain(fast, inputs[0])
    assert [entry.kind for entry in report.unfused] == ["Sequential", "Net (0)"]
    assert cause in report.unfused[1].reason and len(report.groups) == 2 <= len(report.kernels)
    assert cause == "something else" or __file__ in report.unfused[1].source
    with pytest.raises(RuntimeError, match=f"cannot capture Sequential, and strict.*{cause}"):
        accelerate(fast, strict=True)(inputs[0])


def test_data_that_never_repeats_is_left_to_python():
    fast, eager = twins(Net(lambda self, x: self.layer(x) * x.sum().item()))
    for x in torch.randn(12, 4):
        assert_close(fast(x), eager(x))
    with in_kernels():
        fast(torch.randn(4))


@pytest.mark.parametrize(
    ("make_label", "first_calls", "cause"),
    [
        (lambda number: tokenizers.Encoding(), 1, "an instance of Encoding"),
        (lambda number: f"{number}.png", 7, "does not pay"),
        (lambda number: pathlib.Path(f"{number}.png"), 7, "does not pay"),
    ],
)
def test_labels_that_ride_along_are_not_captured_again_and_again(make_label, first_calls, cause):
    fast, model = twins(Net(lambda self, batch: self.layer(batch["x"])))
    batches = [{"x": torch.randn(3, 4), "label": make_label(number)} for number in range(10)]
    for batch in batches[:first_calls]:
        assert_close(fast(batch), model(batch))
    for batch in batches[first_calls:]:
        with in_kernels(groups=1):
            result = fast(batch)
        assert_close(result, model(batch))
    assert cause in str(torch_braid.explain(fast, (batches[-1],)))


def remembered_by(key_of):
    def memoize(function):
        table = {}

        def memoized(x):
            if key_of(x) not in table:
                table[key_of(x)] = function(x)
            return table[key_of(x)]

        return memoized

    return memoize


def remembered_weakly(function):
    last = [lambda: None, None]

    def memoized(x):
        if last[0]() is not x:
            last[:] = weakref.ref(x), function(x)
        return last[1]

    return memoized


@pytest.mark.parametrize(
    "memoize",
    [
        functools.cache,
        remembered_by(id),
        remembered_by(lambda x: x),
        remembered_by(lambda x: ("sums", id(x))),
        remembered_weakly,
    ],
)
def test_a_result_remembered_for_one_tensor_is_not_given_for_another(memoize):
    running_sums = memoize(lambda x: x.cumsum(0))
    model = accelerate(Net(lambda self, x: self.layer(running_sums(x))))
    inputs = [torch.randn(3, 4) for _ in range(9)]
    for x in inputs:
        assert_close(model(x), model.layer.forward(x.cumsum(0)))
    with in_kernels():
        model(inputs[0])


def test_errors_are_the_models_own():
    fast = accelerate(nn.Sequential(nn.Embedding(5, 4), Net()))
    for _ in range(2):
        with pytest.raises(IndexError, match="index out of range in self"):
            fast(torch.tensor([7]))
        assert fast(torch.tensor([1])).shape == (1, 4)
    with in_kernels():
        fast(torch.tensor([2]))


def test_threads_may_share_it():
    fast, eager = twins(Net(BRANCHES[0]))
    inputs = [torch.randn(1 + step % 4, 4) for step in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(fast), inputs))
    assert_close(results, [eager(x) for x in inputs])
    assert torch_braid.stats()["kernel_launches"] > 0


def test_other_compilers_see_the_plain_model():
    fast, eager = twins(Net())
    x = torch.randn(3, 4)
    fast(x)
    assert_close(torch_braid.compile(fast, x)(x), eager(x))
    assert_close(torch.export.export(fast, (x,)).module()(x), eager(x))
    assert_close(torch.vmap(fast)(x), eager(x))
    with in_kernels():
        fast(x)

"""A compiled module takes the arguments that the examples gave, and returns the model's result."""

import collections
import dataclasses
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import torch_braid
from torch_braid import torchscript

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def both_forms(program, examples):
    """The compiled module, and the same after saving and loading."""
    compiled, file = torch_braid.compile(program, examples), io.BytesIO()
    torchscript.save(compiled, file)
    file.seek(0)
    return compiled, torchscript.load(file)


def assert_agrees(candidates, program, *arguments, **keywords):
    for candidate in candidates:
        torch_braid.reset_stats()
        assert_close(candidate(*arguments, **keywords), program(*arguments, **keywords))
        assert torch_braid.stats()["kernel_launches"] > 0 == torch_braid.stats()["fallback_ops"]


def shift(x, *, offset=None, **others):
    return x - offset * others["gain"]


class Shift(nn.Module):
    forward = staticmethod(shift)


@pytest.mark.parametrize("program", [shift, Shift()])
def test_keyword_only_and_collected_examples_are_arguments(program):
    def keywords():
        return dict(zip(["gain", "offset", "x"], torch.randn(3, 4)))

    assert_agrees(both_forms(program, keywords()), program, **keywords())


def test_parameters_keep_their_order_and_the_unused_are_left_out():
    def program(x, unused=None, y=None):
        return x - y

    compiled = torch_braid.compile(program, {"y": torch.ones(2), "x": torch.ones(2)})
    assert [argument.name for argument in compiled.forward.schema.arguments] == ["self", "x", "y"]


def test_none_and_flags_are_fixed_and_may_be_left_out():
    def score(x, mask, bias, squash=False, how="sum"):
        y = getattr((x if mask is None else x * mask) + bias, how)(0)
        return y.tanh() if squash else y

    x, bias = torch.randn(2, 3, 4)
    candidates = both_forms(score, (x, None, bias, True, "mean"))
    assert_agrees(candidates, score, bias, None, x, True, "mean")
    for candidate in candidates:
        assert_close(candidate(x, None, bias), score(x, None, bias, True, "mean"))
        with pytest.warns(UserWarning, match=r"test_examples.py:\d+, the argument 'squash'"):
            candidate(x, None, bias, False)
        with pytest.raises(RuntimeError, match="mask"):
            candidate(x, x, bias)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32])
def test_numbers_may_change(dtype):
    def program(x, gain, keep):
        first = keep
        keep += 1
        assert isinstance(gain, float) and isinstance(keep, int)
        return x[:keep] * gain + 1 / first, x[0] * keep, keep // 2

    x = (torch.randn(9) * 5).to(dtype)
    candidates = both_forms(program, (x, 0.1, 2))
    assert_agrees(candidates, program, x, -2.3, 6)


def test_a_number_that_python_needs_is_checked():
    def program(x, times):
        for _ in range(times):
            x = x.tanh()
        return x

    def by_type(x, times):
        return x * times if type(times) is int else x

    for function in (program, by_type):
        candidates = both_forms(function, (torch.randn(3), 2))
        assert_agrees(candidates, function, torch.randn(3), 2)
        with pytest.warns(UserWarning, match="test_examples.py"):
            candidates[0](torch.randn(3), 3)


def test_containers_may_hold_numbers_and_dicts_go_by_key():
    Pair = collections.namedtuple("Pair", "tensor gain")

    def program(pair, table, sizes):
        return (pair.tensor * pair.gain + table["a"] - table["b"]).view(sizes)

    a, b, c = torch.randn(3, 6)
    candidates = both_forms(program, (Pair(a, 2.0), {"a": b, "b": c}, [2, 3]))
    assert_agrees(candidates, program, Pair(b, 3.0), {"b": a, "a": c}, [6, 1])


def test_results_may_mix_tensors_containers_and_constants():
    def program(x):
        return {"y": x + 1, "maps": [x * 2, x * 3], "pair": (x - 1, None), "count": 2}, None

    assert_agrees(both_forms(program, torch.randn(3)), program, torch.randn(3))


def test_an_object_stands_for_the_list_of_its_tensors():
    @dataclasses.dataclass
    class Memory:
        total: torch.Tensor
        last: torch.Tensor

    def step(x, memory):
        memory.total, memory.last = memory.total + memory.last, x * 2
        return memory

    x, total, last = torch.randn(3, 4)
    example = Memory(total, last)
    for candidate in both_forms(step, (x, example)):
        assert_close(candidate(total, [last, x]), [last + x, total * 2])
    assert example.total is total


def test_an_example_without_a_type_is_a_constant_or_an_error():
    def program(x, activation):
        return activation(x)

    x = torch.randn(3)
    assert_close(torch_braid.compile(program, {"x": x, "activation": torch.tanh})(x), x.tanh())
    with pytest.raises(TypeError, match="'activation' is a builtin_function_or_method"):
        torch_braid.compile(program, (x, torch.tanh))

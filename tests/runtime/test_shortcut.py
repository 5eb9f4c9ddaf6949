"""The native `__call__` of fused functions and modules behaves as torch's own does."""

import copy
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn

import torch_braid
from checks import fused
from torch_braid import torchscript

X = torch.arange(3.0)


def mixed(x: Tensor, rest: list[Tensor], pair: tuple[int, float], bias: Tensor | None = None):
    y = x * pair[0] + pair[1] + rest[0]
    if bias is not None:
        y = y + bias
    return [y, y + 1], (None, y.size(0), x.dim() == 1, pair[1] * 2)


@pytest.mark.parametrize(
    "arguments",
    [
        (X, [X], (2, 0.5)),
        (nn.Parameter(X, requires_grad=False), (X, X), (2, 0.5), X),
        (X, [X], (True, 1.0), None),
    ],
)
def test_arguments_and_results_convert_as_usual(arguments):
    function, plain = fused(mixed, mode="script"), torchscript.script(mixed)
    assert isinstance(function, torchscript.ScriptFunction)
    assert repr(function(*arguments)) == repr(plain(*arguments))
    assert repr(function(*arguments[:2], pair=(1, 1.0))) == repr(plain(*arguments[:2], (1, 1.0)))
    assert torch_braid.stats()["kernel_launches"] >= 2


@pytest.mark.parametrize(
    "arguments",
    [(X,), (X, [X], (2, 0.5), X, X), (X, [1], (2, 0.5)), (X, [X], (2,)), (X, [X], (2**70, 0.5))],
)
def test_wrong_arguments_get_torchs_errors(arguments):
    with pytest.raises(RuntimeError, match="mixed"):
        fused(mixed, mode="script")(*arguments)


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


def test_named_tuples_keep_their_names():
    def program(x):
        return Pair(x - 1, x + 1)

    assert fused(program, mode="script")(X).high.tolist() == [1, 2, 3]


def test_errors_keep_their_types():
    def program(x):
        if x.dim() > 1:
            raise ValueError("flat only")
        return x + torch.ones(3)

    function = fused(program, mode="script")
    with pytest.raises(torch.jit.Error, match="flat only"):
        function(X[None])
    with pytest.raises(RuntimeError, match="must match the size"):
        function(X[:2])


@pytest.mark.parametrize("mode", ["trace", "script", "compile"])
def test_hooks_and_a_replaced_forward_are_honoured(mode):
    module = fused(nn.ReLU(), X, mode=mode)
    for register in (module.register_forward_hook, nn.modules.module.register_module_forward_hook):
        try:
            handle = register(lambda module, inputs, output: output + 1)
        except RuntimeError:
            continue  # torch refuses hooks on some kinds of script module
        with handle:
            assert module(X).tolist() == [1, 2, 3]
    assert module(X).tolist() == copy.deepcopy(module)(X).tolist() == [0, 1, 2]
    vars(module)["forward"] = torch.neg
    assert module(X).tolist() == [0, -1, -2]


def test_a_tracer_sees_the_call():
    function = fused(lambda x: x * 2, X)
    traced = torchscript.trace(lambda x: function(x), X)
    assert traced(X + 1).tolist() == [2, 4, 6]

"""A model that runs no kernel warns once, whichever way it was fused."""

import io
import warnings

import pytest
import torch
from torch import nn

import torch_braid
from torch_braid import torchscript
from torch_braid.dynamo.backend import backend

COMPLEX = torch.ones(3, dtype=torch.complex64)


class Unsupported(nn.Module):
    def forward(self, x):
        return x.lgamma()


class TwoGroups(nn.Module):
    def forward(self, x):
        return torch.linalg.matrix_exp((x * 2).view(-1, 1, 1)).tanh()


def saved_and_loaded(model, x):
    file = io.BytesIO()
    torchscript.save(torch_braid.compile(model, x), file)
    return torchscript.load(io.BytesIO(file.getvalue()))


def enabled(model, x):
    torch_braid.enable()
    return function_of(model, x)


def function_of(model, x):
    return torchscript.trace(lambda x: model.forward(x), x, check_trace=False)


ENTRY_POINTS = {
    "compile": torch_braid.compile,
    "fuse_ a module": lambda model, x: torch_braid.fuse_(torchscript.script(model)),
    "fuse_ a function": lambda model, x: torch_braid.fuse_(function_of(model, x)),
    "accelerate": lambda model, x: torch_braid.accelerate(model),
    "enable": enabled,
    "load": saved_and_loaded,
    "torch.compile": lambda model, x: torch.compile(model, backend=backend),
}


def warnings_of(make, model, x):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        fast = make(model, x.detach())
        for _ in range(3):
            torch.testing.assert_close(fast(x), model.forward(x))
    return [str(each.message) for each in said if "Braid" in str(each.message)]


@pytest.mark.parametrize("way", ENTRY_POINTS)
def test_a_model_with_nothing_to_fuse_warns_once(way):
    (message,) = warnings_of(ENTRY_POINTS[way], Unsupported(), torch.rand(3))
    assert "runs no kernel" in message and "aten::lgamma has no lowering" in message


@pytest.mark.parametrize("way", ENTRY_POINTS)
def test_a_model_whose_groups_all_fall_back_warns_once(way):
    (message,) = warnings_of(ENTRY_POINTS[way], TwoGroups(), COMPLEX)
    assert "runs no kernel" in message and "ComplexFloat" in message
    assert torch_braid.stats()["kernel_launches"] == 0


@pytest.mark.parametrize("way", ENTRY_POINTS)
def test_a_model_that_runs_a_kernel_is_quiet(way):
    assert not warnings_of(ENTRY_POINTS[way], TwoGroups(), torch.rand(3))
    assert torch_braid.stats()["kernel_launches"] > 0


def test_a_later_group_that_runs_makes_up_for_one_that_falls_back():
    def program(x):
        return torch.view_as_real(x * 2).lgamma().tanh()

    model = nn.Module()
    model.forward = program
    assert not warnings_of(lambda _, x: torch_braid.compile(program, x), model, COMPLEX)
    assert torch_braid.stats()["kernel_launches"] > 0 < torch_braid.stats()["fallback_ops"]


def test_it_is_quiet_if_there_is_no_work_or_none_was_wanted():
    x = torch.rand(3, 2)
    assert not warnings_of(torch_braid.compile, nn.Flatten(0), x)
    assert not warnings_of(ENTRY_POINTS["accelerate"], nn.Identity(), x)
    assert not warnings_of(lambda *both: torch_braid.compile(*both, only=()), TwoGroups(), x)


def test_an_option_is_named_as_the_reason():
    make = lambda *both: torch_braid.compile(*both, block={"aten::tanh"})
    (message,) = warnings_of(make, nn.Tanh(), torch.rand(3))
    assert "aten::tanh: its kind is in the option block" in message


def test_an_accelerated_model_says_that_gradients_are_on():
    (message,) = warnings_of(ENTRY_POINTS["accelerate"], nn.Linear(3, 3), torch.rand(3))
    assert "torch.no_grad()" in message


def test_code_that_cannot_be_captured_is_named():
    class Talkative(nn.Module):
        def forward(self, x):
            print(end="")
            return x * 2

    (message,) = warnings_of(ENTRY_POINTS["accelerate"], Talkative(), torch.rand(3))
    assert "it calls print" in message and __file__ in message


def test_the_warning_can_be_made_an_error():
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="runs no kernel"):
        warnings.filterwarnings("error", "Braid runs no kernel")
        torch_braid.compile(Unsupported(), torch.rand(3))

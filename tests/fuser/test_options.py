"""The options, and the pass inside TorchScript's executor."""

import re
from pathlib import Path

import pytest
import torch

import torch_braid
from checks import check, group_kinds, groups, unfused_kinds
from torch_braid import torchscript
from torch_braid.cli.main import main
from torch_braid.options import FIELDS, Options

X = torch.linspace(0.5, 2, 7)


def chain(x):
    return x.neg().exp().abs().sqrt().tanh()


def grouping(graph):
    return [" ".join(group_kinds(group)).replace("aten::", "") for group in groups(graph)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["neg exp abs sqrt tanh"]),
        ({"only": ["aten::neg", "aten::exp"]}, ["neg exp"]),
        ({"block": "aten::exp"}, ["neg", "abs sqrt tanh"]),
        ({"block": {"aten::exp"}, "min_group_size": 2}, ["abs sqrt tanh"]),
        ({"max_group_size": 2}, ["neg exp", "abs sqrt", "tanh"]),
        ({"start_index": 1, "end_index": 3}, ["exp abs"]),
        ({"only": None, "end_index": None}, ["neg exp abs sqrt tanh"]),
    ],
)
def test_options_shape_the_groups(options, expected):
    anything = {f"aten::{name}" for name in ("neg", "exp", "abs", "sqrt", "tanh")}
    assert grouping(check(chain, X, unfused=anything, **options).graph) == expected


def test_strict_raises_where_a_group_would_fall_back():
    compiled = torch_braid.compile(chain, X, strict=True)
    with pytest.raises(RuntimeError, match="strict"):
        compiled(X.to(torch.complex64))
    torch.testing.assert_close(compiled(X), chain(X))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_grup_size": 2}, TypeError, "did you mean 'min_group_size'"),
        ({"verbosity": 2}, TypeError, "the options are only, block"),
        ({"only": {"aten::sigmiod"}}, ValueError, "did you mean 'aten::sigmoid'"),
        ({"block": {"relu"}}, ValueError, "did you mean 'aten::relu'"),
        ({"block": {"prim::ListConstrct"}}, ValueError, "did you mean 'prim::ListConstruct'"),
        ({"block": {torch.relu}}, TypeError, "block must be a collection of kinds"),
        ({"max_group_size": 0}, ValueError, "max_group_size must be at least 1"),
        ({"max_group_size": 2.5}, TypeError, "max_group_size must be a 64-bit integer"),
        ({"start_index": 3, "end_index": 2}, ValueError, "end_index must be at least 3"),
        ({"strict": "yes"}, TypeError, "strict must be True or False"),
    ],
)
def test_a_wrong_option_is_named_and_changes_nothing(options, error, message):
    function = torchscript.trace(chain, X)
    before = str(function.graph)
    for call in (
        lambda: torch_braid.fuse_(function, **options),
        lambda: torch_braid.compile(chain, X, **options),
        lambda: torch_braid.enable(**options),
    ):
        with pytest.raises(error, match=message):
            call()
    assert str(function.graph) == before


def test_every_front_end_lists_the_declared_options(capsys):
    names = list(FIELDS)
    assert list(Options.__annotations__) == names
    assert [argument.name for argument in torch.ops.braid.enable.default._schema.arguments] == names
    with pytest.raises(SystemExit):
        main(["compile", "--help"])
    flags = re.findall(r"--(?:no-)?([a-z0-9-]+)", capsys.readouterr().out)
    assert set(names) <= {flag.replace("-", "_") for flag in flags}
    manual = (Path(__file__).parents[2] / "docs" / "usage.md").read_text()
    assert all(f"`{name}`" in manual for name in names)


def test_the_operator_keeps_its_released_arguments():
    assert str(torch.ops.braid.enable.default._schema).startswith(
        "braid::enable(*, str[]? only=None, str[]? block=None, int min_group_size=1, "
        "int? max_group_size=None, int start_index=0, int? end_index=None, bool strict=False, "
        "bool winograd=True"
    )


def executed_graph():
    function = torchscript.trace(chain, X, check_trace=False)
    torch.testing.assert_close(function(X), chain(X))
    return function.graph_for(X)


def test_enable_fuses_unchanged_code_from_its_first_call():
    torch_braid.enable()
    assert unfused_kinds(executed_graph()) == []
    assert torch_braid.stats()["kernel_launches"] >= 1
    torch_braid.disable()
    assert groups(executed_graph()) == []


def test_enabled_nests_and_restores_after_an_error():
    with torch_braid.enabled(only={"aten::neg"}):
        with pytest.raises(KeyError), torch_braid.enabled(only={"aten::exp"}):
            assert grouping(executed_graph()) == ["exp"]
            raise KeyError
        assert grouping(executed_graph()) == ["neg"]
    assert groups(executed_graph()) == []


def test_gradients_flow_under_enable():
    model = torch.nn.Sequential(torch.nn.Linear(7, 3), torch.nn.Tanh())
    (expected,) = torch.autograd.grad(model(X).sum(), model[0].weight)
    with torch_braid.enabled():
        scripted = torchscript.trace(model, X)
        for _ in range(3):
            (actual,) = torch.autograd.grad(scripted(X).sum(), model[0].weight)
            torch.testing.assert_close(actual, expected)
    assert torch_braid.stats()["fallback_ops"] == 0 < torch_braid.stats()["group_calls"]


def test_the_operators_control_the_pass_and_the_counters():
    torch.ops.braid.enable(block=["aten::abs"])
    assert grouping(executed_graph()) == ["neg exp", "sqrt tanh"]
    assert torch.ops.braid.stats() == torch_braid.stats()
    assert torch.ops.braid.stats()["kernel_launches"] >= 2
    torch.ops.braid.disable()
    torch.ops.braid.reset_stats()
    assert groups(executed_graph()) == []
    assert not any(torch_braid.stats().values())

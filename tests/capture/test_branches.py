"""A branch that tracing baked in stays in the program as a check."""

import inspect
import math
import warnings

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import torch_braid
from checks import group_kinds, groups, reloaded, unfused_kinds


def by_size(x):
    return x * 2 if x.shape[0] > 8 else x + 1


def by_length(x):
    return x / len(x)


def by_steps(x):
    return sum(x[i] for i in range(x.size(0))).tanh()


def by_shape(x):
    return x.exp() if x.shape == (12,) else x.sin()


def by_math(x):
    return x * math.sqrt(x.numel())


def by_literal(x):
    return x + torch.tensor([x.shape[0]])


def by_sign(x):
    return x * 2 if x.sum() > 0 else x + 1


def by_item(x):
    return x / x.max().item()


def by_equality(x):
    return x * 2 if torch.equal(x, x.abs()) else x + 1


def warnings_from(call, *arguments):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        call(*arguments)
    return [str(warning.message) for warning in said]


ON_SIZES = [by_size, by_length, by_steps, by_shape, by_math, by_literal]


@pytest.mark.parametrize("program", [*ON_SIZES, by_sign, by_item, by_equality])
def test_a_call_that_would_take_the_other_side_names_the_line(program):
    x, other = torch.rand(12), -torch.rand(5 if program in ON_SIZES else 12)
    compiled = torch_braid.compile(program, x)
    assert len(groups(compiled.graph)) == 1
    assert program not in ON_SIZES or unfused_kinds(compiled.graph) == []
    line = f"{__file__}:{inspect.getsourcelines(program)[1] + 1},"
    for candidate in (compiled, reloaded(compiled), torch_braid.compile(reloaded(compiled))):
        torch_braid.reset_stats()
        assert_close(candidate(x), program(x))
        assert torch_braid.stats()["kernel_launches"] > 0 == torch_braid.stats()["fallback_ops"]
        assert warnings_from(candidate, x) == []
        (message,) = warnings_from(candidate, torch.rand(13) if program is by_steps else other)
        assert line in message


@pytest.mark.filterwarnings("error")
def test_sizes_that_only_reach_ops_need_no_check():
    def program(x):
        rows, columns = x.shape
        y = x.view(columns, rows)[: columns // 2, rows - 1] + torch.arange(columns // 2)
        return y.narrow(0, 1, rows - 1).expand(rows, -1).clamp(max=rows).softmax(0) / columns

    compiled, x = torch_braid.compile(program, torch.randn(3, 8)), torch.randn(4, 10)
    assert "aten::warn" not in str(compiled.graph)
    assert_close(compiled(x), program(x))


@pytest.mark.filterwarnings("error")
def test_only_the_condition_is_checked_and_not_the_size():
    compiled, x = torch_braid.compile(by_size, torch.randn(12)), torch.randn(30)
    assert_close(compiled(x), by_size(x))


def test_a_branch_on_frozen_state_needs_no_check():
    model = nn.Linear(4, 4)
    compiled = torch_braid.compile(lambda x: model(x) * model.bias[0].item(), torch.randn(4))
    assert "aten::warn" not in str(compiled.graph)


def test_a_branch_on_state_that_changes_is_checked():
    steps = torch.zeros(())
    compiled = torch_braid.compile(lambda x: x * (2 if steps.add_(1) < 2 else 3), torch.ones(2))
    assert [len(warnings_from(compiled, torch.ones(2))) for _ in range(2)] == [0, 1]


def stages(x, checked):
    y = (x + 1).tanh()
    assert not checked or (y.shape[0] > 2 and y.abs().max() < 2)
    noise = torch.rand_like(x)
    z = torch.special.bessel_j0(y.mul_(2) + noise * 0).relu()
    z = torch.special.bessel_j1(z)
    assert not checked or z.sum() < 1000
    return z


@pytest.mark.parametrize(
    "options", [{}, {"start_index": 4}, {"end_index": 7}, {"start_index": 7, "end_index": 12}]
)
def test_checks_cost_no_groups_and_have_no_index(options):
    def work(checked):
        compiled = torch_braid.compile(lambda x: stages(x, checked), x, **options)
        assert_close(compiled(x), stages(x, False))
        kinds = {"aten::add", "aten::tanh", "aten::mul_", "aten::mul", "aten::relu"}
        return [[k for k in group_kinds(g) if k in kinds] for g in groups(compiled.graph)]

    x = torch.randn(6)
    assert work(checked=True) == work(checked=False)

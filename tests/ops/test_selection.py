"""Ops whose result has a shape that depends on data, and ops that a group must refuse."""

import pytest
import torch
from torch import nn, randint, randn

import torch_braid
from checks import assert_agrees, check, fused

# Above these, a mask selects everything, some, one element at most, and nothing.
THRESHOLDS = [-9.0, 0.5, 2.4, 9.0]


def put(x, mask):
    y = x.clone()
    y[mask] = x[mask] * 2
    y[:, mask[0]] += 1
    return y


@pytest.mark.every_target
@pytest.mark.parametrize(
    "program",
    [
        lambda x, mask: (x * 2)[mask].exp(),
        lambda x, mask: x.T[mask.T],
        lambda x, mask: x[mask[:, 0]].sum(0) + x[:, mask[0]].sum(),
        lambda x, mask: (x * mask).nonzero() + 1,
        lambda x, mask: torch.where(mask),
        lambda x, mask: x.masked_select(mask[:, :1]),
        lambda x, mask: x.masked_scatter(mask, x * 2),
        lambda x, mask: x.repeat_interleave(mask.sum(1), 0),
        lambda x, mask: torch.repeat_interleave(mask.sum(1).int()),
        lambda x, mask: torch.bincount(mask.sum(1), x[:, 0], minlength=3),
        put,
    ],
)
def test_one_program_serves_any_count(program):
    calls = [(x := randn(rows, 13), x > t) for rows in (11, 70) for t in THRESHOLDS]
    check(program, *calls[1], also=calls)


def test_counts_share_plans():
    program = check(lambda x: x[x > 0].cos(), randn(500))
    program(randn(500))
    before = torch_braid.stats()["plans_built"]
    for _ in range(20):
        program(randn(500))
    assert torch_braid.stats()["plans_built"] == before


def test_a_mask_in_a_scripted_loop():
    def keep_best(scores):
        kept = []
        for label in range(3):
            column = scores[:, label]
            kept.append(column[column > 0.3] * 2)
        return torch.cat(kept)

    check(keep_best, randn(40, 3), mode="script", also=[(randn(90, 3),)], strict=True)


@pytest.mark.parametrize(
    "program", [lambda n: torch.bincount(n) + 1, lambda n: torch.repeat_interleave(n) + 1]
)
def test_negative_counts_raise_as_in_eager(program):
    check(program, randint(5, (9,)), also=[(torch.tensor([1, -1]),)], raises=True)


def test_a_refused_op_costs_only_itself():
    def program(x, rows, columns):
        return (x.exp() * 2)[rows, columns].sin() + 1  # two masks in one index are refused

    mask = torch.tensor([True, False, True, True])
    inputs = randn(4, 4), mask, mask.flip(0)
    candidate = fused(program, *inputs)
    torch_braid.reset_stats()
    assert_agrees(candidate, program, *inputs)
    counts = torch_braid.stats()
    assert (counts["fallback_ops"], counts["kernel_launches"]) == (1, 2)

    report = torch_braid.explain(candidate, inputs)
    assert [entry.kind for entry in report.unfused] == ["aten::index"]
    assert [kernel.name for kernel in report.kernels] == ["exp_mul", "sin_add"]


def test_gradients_pass_through_a_mask():
    x = randn(30, requires_grad=True)
    program = check(lambda x: x[x > 0].square().sum(), x.detach())
    program(x).backward()
    torch.testing.assert_close(x.grad, 2 * x.detach().relu())


def test_a_saved_model_selects_too(tmp_path):
    class Confident(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y[y[:, 0] > 0].softmax(1)

    model = Confident(5, 8).eval().requires_grad_(False)
    torch_braid.torchscript.save(torch_braid.compile(model, randn(20, 5)), tmp_path / "model.pt")
    loaded = torch_braid.torchscript.load(tmp_path / "model.pt")
    torch_braid.reset_stats()
    assert_agrees(loaded, model, randn(33, 5))
    assert torch_braid.stats()["fallback_ops"] == 0 < torch_braid.stats()["kernel_launches"]


def test_out_forms():
    def program(a, b, result, sums):
        torch.mm(a, b, out=result)
        torch.maximum(result, b, out=result)
        torch.sum(result, [1], out=sums)
        return torch.add(a, result, out=a)

    inputs = randn(9, 9), randn(9, 9), randn(9, 9), randn(9)
    check(program, *inputs, mode="script")


def test_an_out_that_must_be_resized_is_left_to_eager():
    def program(x):
        return torch.add(x.exp(), x, out=torch.empty(0)) * 2

    check(program, randn(7), mode="script", fallback=True)

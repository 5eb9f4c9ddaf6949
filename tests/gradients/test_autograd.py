"""A fused program is to autograd what its ops would be."""

import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import grad
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import torch_braid
from checks import fate_of_call, fused, reloaded, unfused_kinds
from gradients import differentiated
from torch_braid import torchscript


def variable(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def agree(program, use, *inputs, falls_back=False):
    """`use` takes a program and fresh copies of the inputs, and does something with autograd."""
    candidate = fused(program, mode="script")
    outcomes = []
    for each in (program, candidate):
        torch_braid.reset_stats()
        copies = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        outcomes.append(use(each, *copies))
    counts = torch_braid.stats()
    assert_close(outcomes[1], outcomes[0])
    assert counts["kernel_launches"] > 0 and (counts["fallback_ops"] > 0) == falls_back, counts


def layer(x, w):
    return (x @ w).tanh()


def two_stages(x, w):
    hidden = (x @ w).sin()
    return hidden, (hidden * hidden).sum(0) + x.sum()


def two_branches(x, y):
    return x.exp(), y.sin()


def small_network():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=2),
        nn.AvgPool2d(2, 1),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(32, 5),
    ).double()


@pytest.mark.every_target
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_fused_module_trains_as_the_original_does(is_saved):
    model = small_network()
    candidate = torch_braid.fuse_(torchscript.script(copy.deepcopy(model)))
    candidate = reloaded(candidate) if is_saved else candidate
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, candidate)]
    for batch, side in [(4, 12), (5, 14), (4, 12), (9, 20)]:
        images, labels = torch.randn(batch, 3, side, side).double(), torch.randint(5, (batch,))
        for each, optimizer in zip((model, candidate), optimizers, strict=True):
            optimizer.zero_grad()
            F.cross_entropy(each(images), labels).backward()
            optimizer.step()
    assert_close(dict(candidate.state_dict()), dict(model.state_dict()))
    assert torch_braid.stats()["fallback_ops"] == 0 and torch_braid.stats()["group_calls"] >= 8


def test_only_the_products_that_the_backward_pass_reads_are_saved():
    def program(x, first, second):
        return (x @ first).tanh().exp() @ second

    saved, candidate = [], fused(program, mode="script")
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x.shape) or x, lambda x: x
    ):
        candidate(variable(40, 30), variable(30, 20), variable(20, 10))
    assert saved == [(40, 20)]


def test_a_result_that_feeds_another_is_part_of_its_history():
    def use(program, x, w):
        hidden, total = program(x, w)
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: 2 * gradient)
        (total.sum() + hidden[0].sum()).backward()
        return hidden.grad, x.grad, w.grad

    agree(two_stages, use, variable(5, 6), variable(6, 7))


def test_results_that_share_no_work_can_be_differentiated_one_after_the_other():
    def use(program, x, y):
        for result in program(x.cos(), y.cos()):
            result.sum().backward()
        return x.grad, y.grad

    agree(two_branches, use, variable(9), variable(9))


def test_an_unused_input_has_no_gradient_and_a_flat_one_has_zeros():
    def program(x, y, z):
        return x * z.detach() + y.sign() + torch.zeros_like(z)

    def use(program, *inputs):
        return grad(program(*inputs).sum(), inputs, allow_unused=True)

    agree(program, use, variable(9), variable(9), variable(9))


def test_a_second_backward_pass_needs_a_retained_graph():
    def use(program, x, w):
        result = program(x, w).sum()
        first, second = grad(result, x, retain_graph=True), grad(result, w)
        with pytest.raises(RuntimeError, match="a second time"):
            grad(result, x)
        return first, second

    agree(layer, use, variable(5, 6), variable(6, 7))


def test_an_input_may_be_overwritten_unless_a_derivative_reads_it():
    def program(x, w):
        return ((x + 1).sin() @ w).sum()

    def use(program, x, w):
        x, w = x * 1, w * 1
        result = program(x, w)
        x.mul_(2)
        found = grad(result, w, retain_graph=True)
        w.mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.backward()
        return found

    agree(program, use, variable(5, 6), variable(6, 7))


def test_a_write_to_a_result_shows_in_the_history_of_its_views():
    def program(x):
        y = x * 2
        return y[1:].t(), y, y.detach()

    def use(program, x):
        view, base, detached = program(x)
        base.mul_(base.detach() + 1)
        return grad(view.sum(), x), detached.requires_grad

    agree(program, use, variable(5, 6))


@pytest.mark.parametrize("is_view", [False, True])
def test_an_input_gets_the_history_of_what_is_written_to_it(is_view):
    def program(totals, x):
        totals[1:].add_(x.sin())
        return (totals * totals).sum()

    def use(program, x):
        whole = torch.ones(10, dtype=torch.float64)
        result = program(whole[:] if is_view else whole, x)
        return grad(result + whole.exp().sum(), x)

    agree(program, use, variable(9), falls_back=is_view)


def test_a_tensor_may_be_passed_twice():
    agree(layer, lambda program, x: grad(program(x, x).sum(), x), variable(6, 6))


@pytest.mark.parametrize("program", [layer, two_stages])
def test_second_derivatives_from_outside_are_right(program):
    def use(program, x, w):
        *others, last = results if isinstance(results := program(x.sin(), w), tuple) else [results]
        wanted = [x, w, *others]
        first = grad(last.square().sum(), wanted, create_graph=True)
        return first, grad(sum(each.square().sum() for each in first), wanted)

    agree(program, use, variable(5, 6), variable(6, 7), falls_back=True)


def test_batched_gradients_fall_back():
    def use(program, x, w):
        return torch.autograd.functional.jacobian(program, (x, w), vectorize=True)

    agree(layer, use, variable(2, 3), variable(3, 4), falls_back=True)


def test_checkpointing_works():
    def use(program, x, w):
        return grad(checkpoint(program, x, w, use_reentrant=False).sum(), (x, w))

    agree(layer, use, variable(5, 6), variable(6, 7))


def test_the_backward_pass_has_the_forward_calls_autocast():
    x, w = (torch.randint(-2, 3, (16, 16)).div(4).requires_grad_() for _ in range(2))
    gradients = []
    for program in layer, fused(layer, mode="script"):
        with torch.autocast("cpu"):
            result = program(x, w)
        gradients.append(grad(result.sum(), (x, w)))
    assert_close(*gradients, atol=0.03, rtol=0.02)
    assert torch_braid.stats()["fallback_ops"] == 0


def test_the_backward_pass_sees_the_attributes_of_its_own_call():
    candidate, x = fused(nn.Linear(6, 7).double(), mode="script"), variable(5, 6)
    result, weight = candidate(x).sum(), candidate.weight
    candidate.weight = nn.Parameter(torch.zeros_like(weight))
    del candidate
    assert_close(grad(result, x)[0], weight.detach().sum(0).expand(5, 6))


def test_a_result_that_is_never_differentiated_keeps_nothing_alive():
    x = variable(6, 6) * 1
    x += fused(layer, mode="script")(x, variable(6, 6))
    memory = weakref.ref(x.untyped_storage())
    del x
    gc.collect()
    assert memory() is None


def test_an_op_with_no_compiled_gradient_costs_only_itself():
    def program(x, table, rows):
        return F.embedding(rows, table, scale_grad_by_freq=True).sin() * x

    candidate, inputs = fused(program, mode="script"), (variable(4), variable(5, 4))
    rows = torch.tensor([1, 1, 3])
    fate_of_call(differentiated(candidate), differentiated(program), *inputs, rows)
    assert torch_braid.stats()["fallback_ops"] == 1


def test_a_scripted_backward_runs_the_compiled_one():
    def program(x, w):
        (x @ w).tanh().sum().backward()

    def use(program, x, w):
        program(x, w)
        return x.grad, w.grad

    agree(program, use, variable(5, 6), variable(6, 7))


def inner(x: Tensor, y: Tensor, keeps: bool):
    hidden = (x * y.detach()).sin()
    twin = hidden.clone()
    total = (hidden * twin.t()).sum()
    return total, torch.autograd.grad(
        [total], [x, y, hidden], create_graph=keeps, allow_unused=True
    )


@pytest.mark.parametrize("keeps", [False, True])
def test_a_gradient_inside_the_graph_is_part_of_its_plan(keeps):
    def use(program, x, y):
        total, found = program(x, y, keeps)
        again = grad(found[0].square().sum() + total, x) if keeps else None
        return total, found, found[0].requires_grad, again

    agree(inner, use, variable(6, 6), variable(6, 6))
    assert unfused_kinds(fused(inner, mode="script").graph) == []


def test_a_gradient_inside_the_graph_follows_history_and_hooks_outside_it():
    def program(x, y):
        return torch.autograd.grad([(x * y).sum()], [x])[0]

    def through_history(program, x):
        return program(x, x.sin())

    def twice(program, x):
        return program(x, x)

    def hooked(program, x):
        x.register_hook(lambda gradient: -gradient)
        return program(x, x.detach())

    for use in through_history, twice, hooked:
        agree(program, use, variable(9), falls_back=True)


def test_requires_grad_reaches_the_callers_tensor_and_the_results():
    def program(x, y):
        x.requires_grad_()
        own = y.detach().requires_grad_()
        return own, (x * own).exp(), own.requires_grad and not y.requires_grad

    def use(program, x, y):
        own, result, flags = program(x, y)
        result.sum().backward()
        return x.grad, own.grad, own.is_leaf, y.requires_grad, flags

    agree(program, use, torch.randn(9), torch.randn(9))


KINKS = {
    "relu": lambda x: x.relu(),
    "abs": lambda x: x.abs(),
    "clamp": lambda x: x.clamp(-1, 1) + x.clamp(x.flip(0), x.flip(1)),
    "hard activations": lambda x: F.hardtanh(x) + F.hardswish(3 * x) + F.hardsigmoid(3 * x),
    "large activations": lambda x: F.elu(200 * x) + F.softplus(200 * x) + F.logsigmoid(x),
    "maximum": lambda x: torch.maximum(x, x.flip(0)) + torch.fmax(x, x.flip(1)),
    "extremes": lambda x: x.amax(0) + x.max(0)[0] + x.min(),
    "pooling": lambda x: F.max_pool2d(x[None], 3, 1, 1),
    "norms": lambda x: (x * 0).norm(dim=0) + x.norm(3, dim=0) + (x * 0).std(0),
    "products": lambda x: x.prod(0) + x.cumprod(1),
    "powers": lambda x: x**0 + x.abs() ** x.flip(0).abs() + x.sinc(),
    "scatter": lambda x: x.scatter_reduce(0, x.long().abs(), x.flip(1), "amax"),
}


@pytest.mark.parametrize("name", KINKS)
def test_at_kinks_ties_and_zeros_the_gradient_is_eagers(name):
    x = torch.randint(-2, 3, (8, 8)).float()
    candidate, eager = differentiated(fused(KINKS[name], x)), differentiated(KINKS[name])
    assert fate_of_call(candidate, eager, x) == "compiled"


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.double()

    def forward(self, x):
        return self.layer(x)


@pytest.mark.every_target
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(5, 12, num_layers=2, bidirectional=True),
        lambda: nn.LSTM(5, 12, proj_size=7, batch_first=True),
        lambda: nn.GRU(5, 9, bias=True),
        lambda: nn.RNN(5, 9, nonlinearity="relu", bias=False),
    ],
)
def test_a_recurrent_layer_is_differentiated_by_a_loop(make, is_frozen):
    model = Recurrent(make()).requires_grad_(not is_frozen)
    candidate = fused(model, mode="script")
    for x in variable(70, 3, 5), variable(1, 1, 5), variable(9, 6, 5):
        gradients = []
        for each in model, candidate:
            loss = sum(result.sin().sum() for result in tree_leaves(each(x)))
            gradients.append(grad(loss, [x, *([] if is_frozen else each.parameters())]))
        assert_close(*gradients)
    assert torch_braid.stats()["fallback_ops"] == 0

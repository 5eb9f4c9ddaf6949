"""A scripted loop over time is one loop in one plan, or else stays outside the groups."""

import pytest
import torch
from torch import Tensor, nn, randn

import torch_braid
from checks import assert_agrees, check, fused

LENGTHS = (32, 33, 64, 65, 127)


def stacks(x, h, w):
    outputs = []
    for t in range(x.size(0)):
        h = torch.tanh(x[t] + h @ w)
        outputs.append(h)
    return torch.stack(outputs), h


def unbinds(x, h, w):
    inputs = x.unbind(0)
    outputs: list[Tensor] = []
    state = (h, h * 2)
    for t in range(len(inputs)):
        a, b = state
        state = (torch.sigmoid(inputs[t] + b @ w), a * 0.5)
        outputs += [state[0] * b]
    return torch.stack(outputs, 1), state


def iterates(x, h, w):
    outputs = [h]
    for frame in x:
        h = h * 0.5 + frame
        outputs.append(h @ w)
    return torch.cat(outputs, 1)


def fills(x, h, w):
    y = torch.zeros_like(x.transpose(0, 1))
    for t in range(x.size(0)):
        h = torch.tanh(x[t] + h @ w)
        y[:, t] = h
    return y


def goes_backwards(x, h, w):
    outputs = []
    for t in range(x.size(0) - 1, -1, -1):
        h = torch.tanh(x[t] + h @ w)
        outputs.append(h)
    outputs.reverse()
    return torch.stack(outputs)


def accumulates_in_place(x, h, w):
    for t in range(1, x.size(0), 2):
        h += (x[t] - x[t - 1]) * t
    return h


def takes_slices(x, h, w):
    outputs = []
    for t in range(x.size(0)):
        h = torch.tanh(x[t : t + 1].sum(0) + h)
        outputs.append(h.unsqueeze(0))
    return torch.cat(outputs)


def writes_its_input(x, h, w):
    for t in range(x.size(0)):
        h = h * 0.5 + 1
        x[t].add_(h)
    return h


def has_layers(x, h, w):
    for _ in range(2):
        outputs = []
        for t in range(x.size(0)):
            h = torch.tanh(x[t] + h @ w)
            outputs.append(h)
        x = torch.stack(outputs)
    return x


ROLLED = [
    *(stacks, unbinds, iterates, fills, goes_backwards),
    *(accumulates_in_place, takes_slices, writes_its_input, has_layers),
]


def inputs(length):
    return randn(length, 3, 12), randn(3, 12), randn(12, 12) / 8


@pytest.mark.every_target
@pytest.mark.parametrize("program", ROLLED)
def test_one_plan_serves_every_length_of_a_class(program):
    check(program, *inputs(40), mode="script", also=map(inputs, LENGTHS))
    assert torch_braid.stats()["plans_built"] == 1


@pytest.mark.parametrize("program", ROLLED)
def test_the_shortest_lengths_and_a_long_one(program):
    candidate = fused(program, mode="script")
    for length in (0, 1, 2, 3, 4, 2000):
        assert_agrees(candidate, program, *inputs(length))


def test_the_number_of_steps_may_be_an_argument():
    def relax(x, steps: int):
        for _ in range(steps):
            x = (x + x.roll(1)) / 2
        return x

    check(relax, randn(20), 40, mode="script", also=[(randn(20), n) for n in LENGTHS])
    assert torch_braid.stats()["plans_built"] == 1


def test_a_cell_of_a_module():
    class Unrolled(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.LSTMCell(12, 12)

        def forward(self, x, h):
            state, outputs = (h, h), []
            for t in range(x.size(0)):
                state = self.cell(x[t], state)
                outputs.append(state[0])
            return torch.stack(outputs)

    model = Unrolled().eval()
    compiled = torch_braid.compile(torch_braid.torchscript.script(model))
    for length in LENGTHS:
        assert_agrees(compiled, model, *inputs(length)[:2])
    counts = torch_braid.stats()
    assert (counts["plans_built"], counts["group_calls"], counts["fallback_ops"]) == (1, 5, 0)


def feeds_back(x, h, w):
    y = x.clone()
    for t in range(1, x.size(0)):
        y[t] = y[t - 1] * 0.5 + x[t]
    return y


def grows(x, h, w):
    for t in range(x.size(0)):
        h = torch.cat([h, x[t] * 2])
    return h


def looks_back(x, h, w):
    outputs = [h]
    for t in range(x.size(0)):
        outputs.append(outputs[-1] * 0.5 + x[t])
    return outputs


def branches(x, h, w):
    for t in range(x.size(0)):
        h = h + x[t] if t % 3 == 0 else h * 0.5
    return h


def changes_its_shape(x, h, w):
    total = x[0, :1, :1]
    for t in range(x.size(0)):
        total = total + x[t]
    return total


def carries_one_tensor_twice(x, h, w):
    twin = h
    for t in range(x.size(0)):
        h += x[t]
        twin = twin * 0.5 + h
    return h, twin


def writes_what_it_kept(x, h, w):
    outputs = []
    for t in range(x.size(0)):
        h = h + x[t]
        outputs.append(h)
    h.zero_()
    return torch.stack(outputs)


def ends_with_a_view(x, h, w):
    total = h
    for t in range(x.size(0)):
        total = total + h
        h = x[t]
    return total, h


def reads_what_it_fills(x, h, w):
    everything = x.view(-1)
    for t in range(x.size(0)):
        x[t] = h * everything.mean()
    return x


@pytest.mark.parametrize(
    "program",
    [
        *(feeds_back, grows, looks_back, branches, changes_its_shape, carries_one_tensor_twice),
        *(writes_what_it_kept, ends_with_a_view, reads_what_it_fills),
    ],
)
def test_steps_that_are_tied_in_other_ways_agree_with_eager(program):
    candidate = fused(program, mode="script")
    for length in (9, 10, 100):
        assert_agrees(candidate, program, *inputs(length))
    assert torch_braid.stats()["kernel_launches"] > 0


def test_a_loop_reads_a_row_as_it_was_before_a_write():
    def program(table, steps):
        saved = table[1].clone()
        table[:2] += 1
        state = torch.zeros_like(saved)
        for t in range(steps.size(0)):
            state = (state * saved + steps[t]).tanh()
        return state

    check(program, torch.randn(40, 8), torch.randn(9, 8), mode="script")

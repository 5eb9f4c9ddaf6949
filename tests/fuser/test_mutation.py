"""Writes: to intermediates, through views, and to inputs that may share memory."""

import pytest
import torch
from torch import nn

import torch_braid
from checks import check, fused


@pytest.mark.every_target
def test_in_place_ops_on_an_intermediate_are_one_kernel():
    check(lambda x: (x + 1).mul_(x).relu_().sub_(2).t().sigmoid_(), torch.randn(5, 19), launches=1)


def test_a_write_through_a_view_shows_only_in_later_reads():
    def f(x):
        y = x * 2
        row, before = y[2], y.cos()
        y[:, 1::3].add_(before[:, :1])
        between = row * 3
        y.diagonal().fill_(7)
        y.t()[4].neg_()
        return before, between, row + 1, y

    check(f, torch.randn(6, 9), mode="script")


def test_slices_fill_a_new_tensor():
    def f(x):
        out = torch.zeros(6, 20)
        out[:3, :10] = x
        out[3:, 10:] = x * 2
        out[:, -1] = 5.0
        return out

    check(f, torch.randn(3, 10), mode="script")


def test_a_clone_does_not_follow_its_source():
    def f(x):
        y = x + 1
        twin, kept = y.clone(), x.clone()
        twin[0].zero_()
        y[1].fill_(3)
        x.mul_(2)
        return y, twin, kept

    check(f, torch.randn(3, 17), mode="script")


def test_an_in_place_op_keeps_the_dtype_or_raises():
    def f(a, b):
        return (a + a).add_(b) * 2

    narrow, wide, whole = torch.randn(9), torch.randn(9).double(), torch.arange(9)
    calls = [(narrow.half(), narrow), (whole.int(), whole), (whole, narrow), (narrow[:1], narrow)]
    check(f, narrow, wide, also=calls, mode="script", raises=True)


@pytest.mark.every_target
def test_an_optimiser_step_writes_its_inputs():
    def step(p, grad, mean, square, rate: float):
        mean.lerp_(grad, 0.1)
        square.mul_(0.99).addcmul_(grad, grad, value=0.01)
        p.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)

    state = torch.randn(7, 19), torch.randn(7, 19), torch.randn(7, 19), torch.rand(7, 19)
    check(step, *state, 0.1, also=[(*state, 0.01)], mode="script")
    assert torch_braid.stats()["plans_built"] == 1


def test_a_write_to_a_strided_input_leaves_the_gaps_alone():
    def f(x):
        return x.add_(1)

    base = torch.zeros(6, 40)
    check(f, base[::2, 1::3], mode="script")(base[::2, 1::3])
    assert base.sum() == base[::2, 1::3].numel()


def test_two_inputs_swap_their_contents():
    def f(a, b):
        old = a.clone()
        a.copy_(b.flip(0))
        b.copy_(old.flip(0))

    check(f, torch.randn(100), torch.randn(100), mode="script")


def test_a_tensor_is_overwritten_by_its_own_transpose_or_shift():
    def f(x):
        x.copy_(x.t() * 2)
        x[1:] = x[:-1].clone()
        return x.sum(0)

    check(f, torch.randn(40, 40), mode="script")


def test_inputs_that_share_memory_see_each_others_writes():
    def f(a, b):
        before = b + 1
        a.mul_(2)
        return before, b - a, b[1:]

    memory = torch.randn(80)
    others = [
        (memory[:30], memory[:30]),
        (memory[:30], memory[5:35]),
        (memory[9:39], memory[:30]),
        (memory[:60:2], memory[1:61:2]),
        (memory[:30], memory[40:70]),
    ]
    check(f, torch.randn(30), torch.randn(30), also=others, mode="script")


def test_memory_shared_through_numpy_counts_as_shared():
    def f(a, b):
        a.add_(1)
        return b * 2

    program = fused(f, mode="script")
    a = torch.zeros(20)
    assert program(a, torch.from_numpy(a.numpy())).tolist() == [2] * 20
    assert torch_braid.stats()["fallback_ops"] == 0


def test_overlapping_writes_raise_as_in_eager():
    def f(a, b):
        return a.add_(b) * 2

    memory = torch.randn(12)
    calls = [(memory[1:], memory[:-1]), (memory[:1].expand(5), memory[5:10])]
    check(f, memory, memory, also=calls, mode="script", raises=True)


def test_versions_count_each_write():
    def f(x, y):
        x[1:].add_(y[1:])
        x.mul_(2)

    x, y = torch.randn(5), torch.randn(5)
    fused(f, mode="script")(x, y)
    assert (x._version, y._version) == (2, 0)
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_lazy_clone_keeps_its_values():
    def f(a, b):
        a.add_(1)
        return b * 2

    a = torch.zeros(20)
    twin = a._lazy_clone()
    assert fused(f, mode="script")(a, twin).tolist() == twin.tolist() == [0] * 20
    assert a.tolist() == [1] * 20


def test_a_buffer_carries_state_between_calls():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4, 9))

        def forward(self, x):
            self.total[1:].mul_(0.5).add_(x)
            return self.total.sum(0)

    for mode in ("script", "compile"):
        check(Running(), torch.randn(9), also=[(torch.randn(9),)] * 2, mode=mode)


def test_a_list_argument_grows_for_its_caller():
    def grow(xs: list[torch.Tensor]):
        xs.append(xs[-1] * 2 + 1)
        return xs

    def f(x):
        xs = [x + 1]
        print("")
        return torch.stack(grow(grow(xs)) + xs)

    x = torch.randn(3)
    program = fused(f, mode="script")
    torch.testing.assert_close(program(x), f(x))
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_fault_after_a_write_raises_without_repeating_the_write():
    def f(count, a, b):
        count.add_(1)
        return a // b

    count, ones = torch.zeros(3), torch.ones(40, dtype=torch.int64)
    program = fused(f, mode="script")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        program(count, ones, ones - 1)
    assert count.max() <= 1
    assert torch.equal(program(count, ones, ones), ones)

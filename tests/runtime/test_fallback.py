"""What Braid cannot compile runs as the original ops, is counted, and has a reason."""

import warnings

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import torch_braid
from checks import assert_agrees, check, fused
from torch_braid import torchscript


def blend(x, y):
    return (x * y + x) * 2


def reason_for(program, *inputs):
    with pytest.raises(RuntimeError, match="would fall back") as raised:
        fused(program, mode="script", strict=True)(*inputs)
    return str(raised.value)


UNUSUAL = {
    "ComplexFloat": lambda: torch.randn(3, 4, dtype=torch.complex64),
    "sparse": lambda: torch.randn(3, 4).to_sparse(),
}


@pytest.mark.parametrize("reason", UNUSUAL)
def test_unusual_tensors_fall_back_and_plain_ones_still_compile(reason):
    x = UNUSUAL[reason]()
    program = check(blend, x, x, mode="script", fallback=True)
    assert reason in reason_for(blend, x, x)

    torch_braid.reset_stats()
    assert_agrees(program, blend, torch.randn(3, 4), torch.randn(3, 4))
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_lazy_negation_falls_back():
    program, x = fused(blend, mode="script"), torch.randn(5)
    program(x, x)
    torch.testing.assert_close(program(x._neg_view(), x), blend(-x, x))
    assert "negation" in reason_for(blend, x._neg_view(), x)


def test_other_devices_fall_back():
    x = torch.empty(3, 4, device="meta")
    assert fused(blend, mode="script")(x, x).is_meta
    assert torch_braid.stats()["fallback_ops"] == 3
    assert "not on the CPU" in reason_for(blend, x, x)


def test_forward_mode_and_function_transforms_see_the_original_ops():
    program = fused(blend, mode="script")
    x, y, tangent = torch.randn(3, 5, 9)
    program(x, y)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        torch.testing.assert_close(*(forward_ad.unpack_dual(f(dual, y)) for f in (program, blend)))
    torch.testing.assert_close(torch.vmap(lambda a, b: program(a, b))(x, y), blend(x, y))


def test_a_dispatch_mode_sees_the_original_ops():
    seen = []

    class Listen(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op.overloadpacket.__name__)
            return op(*args, **(kwargs or {}))

    program, x = fused(blend, mode="script"), torch.randn(5)
    program(x, x)
    with Listen():
        program(x, x)
    assert seen == ["mul", "add", "mul"]


def test_a_fused_function_can_be_traced_over():
    program, x, y = fused(blend, mode="script"), torch.randn(5), torch.randn(5)
    outer = torchscript.trace(lambda a, b: program(a, b) + 1, (x, x))
    torch.testing.assert_close(outer(y, x), blend(y, x) + 1)


def test_invalid_calls_raise_eager_errors_and_valid_ones_go_on():
    def f(x, y, index: int):
        return (x - y).select(0, index) * 2

    x, flags = torch.randn(4), torch.ones(4, dtype=torch.bool)
    calls = [(x, torch.randn(5), 0), (x, x, 4), (flags, flags, 0), (x, x, -4)]
    check(f, x, x, 3, also=calls, mode="script", raises=True)


def test_a_zero_divisor_raises_only_on_the_calls_that_have_one():
    def f(a, b, count: int):
        return a % b + 12 // count

    a, zeros = torch.arange(1, 40), torch.zeros(39, dtype=torch.int64)
    program = check(f, a, a, 3, also=[(a, zeros, 3), (a, a, 4)], mode="script", raises=True)
    with pytest.raises(RuntimeError, match="division by 0"):
        program(a, a, 0)
    assert_agrees(program, f, a, a, 5)


def test_a_scripted_check_raises_only_when_it_fails():
    def f(x):
        y = x + 1
        if y.dim() != 2:
            raise ValueError(f"expected a matrix, not rank {y.dim()}")
        return y * 2

    check(f, torch.randn(2, 3), also=[(torch.randn(3),)], mode="script", raises=True, launches=1)


def test_a_scripted_warning_is_given_on_every_call():
    def f(x):
        y = x + 1
        if y.dim() == 1:
            warnings.warn("a vector", stacklevel=2)
        return y * 2

    program = fused(f, mode="script")
    for _ in range(2):
        with pytest.warns(UserWarning, match="a vector"):
            program(torch.randn(3))
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_tensor_without_memory_is_never_read():
    x = torch.randn(1000)
    x.untyped_storage().resize_(0)
    assert "no memory" in reason_for(blend, x, x)


@pytest.mark.parametrize("counts_first", [False, True])
def test_a_rejected_call_makes_only_the_writes_that_eager_makes(counts_first):
    def step(table, rows, count, counts_first: bool):
        if counts_first:
            count.add_(1)
        found = table[rows] * 2
        count.add_(10)
        return found

    program, table = fused(step, mode="script"), torch.randn(5, 3)
    ours, eagers = torch.zeros(()), torch.zeros(())
    for function, count in ((program, ours), (step, eagers)):
        function(table, torch.tensor([1, 4]), count, counts_first)
        with pytest.raises((IndexError, RuntimeError), match="index 7 is out of bounds"):
            function(table, torch.tensor([1, 7]), count, counts_first)
    assert (ours.item(), ours._version) == (eagers.item(), eagers._version)
    assert torch_braid.stats()["kernel_launches"] > 0

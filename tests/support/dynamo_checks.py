"""Holds functions behind torch.compile to eager's results and gradients."""

import torch

import torch_braid
from torch_braid.dynamo.backend import backend

# What a step does outside its groups without computing anything.
_BOOKKEEPING = {"aten::detach", "aten::empty", "aten::empty_strided", "aten::ones_like"}


def compiled(model, **settings):
    return torch.compile(model, backend=backend, fullgraph=True, **settings)


def on_kernels(call, groups=None):
    """The call's result, which must have come from kernels, in so many groups if that is given."""
    torch_braid.reset_stats()
    result = call()
    counters = torch_braid.stats()
    assert counters["kernel_launches"] > 0 and counters["fallback_ops"] == 0, counters
    assert groups in (None, counters["group_calls"]), counters
    return result


def aten_ops_run_by(call):
    with torch.profiler.profile() as profile:
        call()
    return {event.name for event in profile.events() if event.name.startswith("aten::")}


def assert_same_gradients(function, *inputs, fast=None):
    """Both passes are one group, with no operator beside it, and draw what eager draws."""
    fast = fast or compiled(function)
    inputs = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs]
    sources = [tensor for tensor in inputs if tensor.requires_grad]
    torch.manual_seed(1)
    expected, upstream = (output := function(*inputs)), torch.randn_like(output)
    torch.manual_seed(1)
    actual = on_kernels(lambda: fast(*inputs), groups=1)
    torch.testing.assert_close((actual, torch.randn_like(expected)), (expected, upstream))
    gradients = on_kernels(lambda: torch.autograd.grad(actual, sources, upstream), groups=1)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, sources, upstream))
    again = fast(*inputs)
    assert aten_ops_run_by(lambda: torch.autograd.grad(again, sources, upstream)) <= _BOOKKEEPING

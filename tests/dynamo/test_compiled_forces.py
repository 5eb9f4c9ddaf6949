"""Simulation codes get forces by differentiating an energy."""

import torch

import torch_braid
from torch_braid.dynamo.backend import backend


def energy(positions):
    squares = (positions[:, None] - positions[None]).pow(2).sum(-1) + 0.5
    return (squares**-6 - squares**-3).sum()


def energy_and_forces(positions):
    positions = positions.detach().requires_grad_(True)
    total = energy(positions)
    (gradient,) = torch.autograd.grad([total], [positions])
    assert gradient is not None
    return total.detach(), -gradient


def test_behind_torch_compile_the_forces_come_from_kernels():
    positions = torch.randn(9, 3, dtype=torch.float64, requires_grad=True)
    total = torch.compile(energy, backend=backend)(positions)
    torch_braid.reset_stats()
    (gradient,) = torch.autograd.grad(total, positions)
    assert torch_braid.stats()["kernel_launches"] > 0 and torch_braid.stats()["fallback_ops"] == 0
    torch.testing.assert_close((total, -gradient), energy_and_forces(positions))

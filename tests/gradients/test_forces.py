"""Simulation codes load a scripted potential, which gets forces by differentiating an energy."""

import pytest
import torch

import torch_braid
from benchmarks.potentials import ContinuousFilter, Equivariant, cluster
from checks import groups, reloaded, unfused_kinds
from torch_braid import contract, torchscript

POTENTIALS = [ContinuousFilter, Equivariant]


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", POTENTIALS)
def test_a_saved_potential_is_one_plan_for_all_neighbour_lists(kind, dtype):
    model = kind(width=24, basis=6, depth=2).to(dtype).eval()
    compiled = torch_braid.compile(torchscript.script(model), strict=True)
    assert len(groups(compiled.graph)) == 1 and unfused_kinds(compiled.graph) == []
    compiled = reloaded(compiled)

    steps = [cluster(20, dtype) for _ in range(4)]
    assert len({edges.shape for *_, edges in steps}) > 1
    for step in steps:
        for actual, expected in zip(compiled(*step), model(*step), strict=True):
            assert actual.requires_grad == expected.requires_grad
            assert (
                contract.relative_error(actual.detach(), expected.detach())
                < 100 * torch.finfo(dtype).eps
            )
    counts = torch_braid.stats()
    assert (counts["plans_built"], counts["group_calls"]) == (1, 4) and counts[
        "kernel_launches"
    ] > 0


@pytest.mark.parametrize("kind", POTENTIALS)
def test_atoms_without_neighbours_feel_no_force(kind):
    model = kind(width=8, basis=5, depth=1).eval()
    numbers, positions, edges = cluster(5)
    step = numbers, positions, edges[:, :0]
    torch.testing.assert_close(torch_braid.compile(torchscript.script(model))(*step), model(*step))


def stress(data: dict[str, torch.Tensor]):
    positions = data["positions"].requires_grad_()
    pairs = data["pairs"]
    energy = (positions[pairs[0]] - positions[pairs[1]]).norm(2, 1).exp().sum()
    (gradient,) = torch.autograd.grad([energy], [positions])
    assert gradient is not None
    return gradient.t() @ positions


def test_reading_a_dict_does_not_wait_for_writes_to_its_tensors():
    fused = torch_braid.fuse_(torchscript.script(stress), strict=True)
    _, positions, pairs = cluster(12)
    actual = fused({"positions": positions.clone(), "pairs": pairs})
    torch.testing.assert_close(actual, stress({"positions": positions, "pairs": pairs}))
    assert torch_braid.stats()["group_calls"] == 1


class Trained(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pairs = torch.nn.Sequential(
            torch.nn.Linear(1, 8), torch.nn.SiLU(), torch.nn.Linear(8, 1)
        )

    def forward(self, positions, masks: bool):
        positions.requires_grad_()
        squares = (positions[:, None] - positions).square().sum(-1).flatten()
        energy = self.pairs((squares[squares < 4] if masks else squares)[:, None]).sum()
        (gradient,) = torch.autograd.grad([energy], [positions], create_graph=True)
        assert gradient is not None
        return -gradient


@pytest.mark.parametrize("masks", [False, True])
def test_a_potential_can_be_fitted_to_forces(masks):
    model, positions = Trained().double(), torch.randn(9, 3, dtype=torch.float64)
    gradients = [
        torch.autograd.grad(
            each(positions.clone(), masks).square().sum(),
            list(each.parameters()),
            allow_unused=True,
            materialize_grads=True,
        )
        for each in (torch_braid.fuse_(torchscript.script(model)), model)
    ]
    torch.testing.assert_close(*gradients)
    assert torch_braid.stats()["kernel_launches"] > 0
    assert masks or torch_braid.stats()["fallback_ops"] == 0

"""Two interatomic potentials, written as simulation codes load them: each is scripted, and gives
the energy and the forces from atomic numbers, positions and a neighbour list."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CUTOFF = 5.0
_DENSITY = 0.06  # atoms in a cubic angstrom, which gives about 20 neighbours


def _forces(energy: Tensor, positions: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad([energy], [positions])
    assert gradient is not None
    return -gradient


def _envelope(distances: Tensor, cutoff: float) -> Tensor:
    return 0.5 * (torch.cos(distances * (math.pi / cutoff)) + 1) * (distances < cutoff)


class ShiftedSoftplus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x) - math.log(2)


def _mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module]) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class FilterBlock(nn.Module):
    def __init__(self, width: int, basis: int) -> None:
        super().__init__()
        self.filters = _mlp(basis, width, width, ShiftedSoftplus)
        self.before = nn.Linear(width, width, bias=False)
        self.after = _mlp(width, width, width, ShiftedSoftplus)

    def forward(self, x: Tensor, basis: Tensor, envelope: Tensor, edges: Tensor) -> Tensor:
        messages = self.before(x)[edges[1]] * (self.filters(basis) * envelope)
        return x + self.after(torch.zeros_like(x).index_add(0, edges[0], messages))


class ContinuousFilter(nn.Module):
    """Each pair's distance chooses the filter of a convolution, as in SchNet."""

    def __init__(self, width: int = 128, basis: int = 20, depth: int = 3) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.embedding = nn.Embedding(100, width)
        self.centres = nn.Buffer(torch.linspace(0, CUTOFF, basis))
        self.sharpness = -0.5 * ((basis - 1) / CUTOFF) ** 2
        self.blocks = nn.ModuleList(FilterBlock(width, basis) for _ in range(depth))
        self.readout = _mlp(width, width // 2, 1, ShiftedSoftplus)

    def forward(self, numbers: Tensor, positions: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_()
        distances = (positions[edges[1]] - positions[edges[0]]).norm(2, 1, keepdim=True)
        basis = torch.exp(self.sharpness * (distances - self.centres) ** 2)
        envelope = _envelope(distances, self.cutoff)
        x = self.embedding(numbers)
        for block in self.blocks:
            x = block(x, basis, envelope, edges)
        energy = self.readout(x).sum()
        return energy, _forces(energy, positions)


class EquivariantBlock(nn.Module):
    def __init__(self, width: int, basis: int) -> None:
        super().__init__()
        self.filters = nn.Linear(basis, 3 * width)
        self.context = _mlp(width, width, 3 * width, nn.SiLU)
        self.mix = nn.Linear(width, 2 * width, bias=False)
        self.gates = _mlp(2 * width, width, 3 * width, nn.SiLU)

    def forward(
        self, s: Tensor, v: Tensor, basis: Tensor, envelope: Tensor, units: Tensor, edges: Tensor
    ) -> tuple[Tensor, Tensor]:
        i, j = edges[0], edges[1]
        ds, along, keep = (self.context(s)[j] * self.filters(basis) * envelope).chunk(3, -1)
        s = s.index_add(0, i, ds)
        v = v.index_add(0, i, along[:, None] * units[..., None] + keep[:, None] * v[j])

        u, w = self.mix(v).chunk(2, -1)
        lengths = torch.sqrt((w * w).sum(1) + 1e-8)
        ds, vv, sv = self.gates(torch.cat([s, lengths], -1)).chunk(3, -1)
        return s + ds + sv * (u * w).sum(1), v + vv[:, None] * u


class Equivariant(nn.Module):
    """Atoms pass both scalars and vectors to their neighbours, as in PaiNN."""

    def __init__(self, width: int = 128, basis: int = 20, depth: int = 3) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.embedding = nn.Embedding(100, width)
        self.frequencies = nn.Buffer(torch.arange(1, basis + 1) * (math.pi / CUTOFF))
        self.blocks = nn.ModuleList(EquivariantBlock(width, basis) for _ in range(depth))
        self.readout = _mlp(width, width // 2, 1, nn.SiLU)

    def forward(self, numbers: Tensor, positions: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_()
        vectors = positions[edges[1]] - positions[edges[0]]
        distances = vectors.norm(2, 1, keepdim=True)
        basis = torch.sin(distances * self.frequencies) / distances
        envelope = _envelope(distances, self.cutoff)
        s = self.embedding(numbers)
        v = s.new_zeros(s.size(0), 3, s.size(1))
        for block in self.blocks:
            s, v = block(s, v, basis, envelope, vectors / distances, edges)
        energy = self.readout(s).sum()
        return energy, _forces(energy, positions)


def neighbours(positions: Tensor) -> Tensor:
    """Both directions of each pair within the cutoff, as [2, pairs]."""
    is_near = (torch.cdist(positions, positions) < CUTOFF).fill_diagonal_(False)
    return is_near.nonzero().T.contiguous()


def cluster(atoms: int, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor, Tensor]:
    """A potential's arguments for a shaken cubic lattice. Each call has another neighbour list."""
    side = torch.arange(math.ceil(atoms ** (1 / 3)), dtype=dtype)
    lattice = torch.cartesian_prod(side, side, side)[:atoms] * _DENSITY ** (-1 / 3)
    positions = lattice + 0.3 * torch.randn_like(lattice)
    return torch.randint(1, 9, (atoms,)), positions, neighbours(positions)

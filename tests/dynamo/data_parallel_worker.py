"""One process of test_data_parallel.py's run. It trains through Braid and eagerly, and compares."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import torch_braid
from torch_braid.dynamo.backend import backend


class Regressor(nn.Module):
    """Under DistributedDataParallel, Dynamo skips a model made of torch's own code alone."""

    def __init__(self):
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32))
        self.head = nn.Linear(32, 4)

    def forward(self, x):
        return self.head(self.hidden(x).tanh())


def train(model, x, targets):
    """The losses, and the kernels that the last backward pass launched."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append((model(x) - targets).square().mean())
        torch_braid.reset_stats()
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses).detach(), torch_braid.stats()


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    x, targets = torch.randn(8, 16), torch.randn(8, 4)
    model = Regressor()
    eager, twin = (DistributedDataParallel(copy.deepcopy(model)) for _ in range(2))
    expected, _ = train(eager, x, targets)
    actual, counters = train(torch.compile(twin, backend=backend), x, targets)
    assert counters["kernel_launches"] > 0 and counters["fallback_ops"] == 0, counters
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(twin.state_dict(), eager.state_dict())
    print(f"rank {dist.get_rank()} agrees")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

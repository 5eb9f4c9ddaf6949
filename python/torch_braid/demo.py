"""Fuses two small graphs and a transformer, checks them against eager PyTorch and times them.

Run it with `python -m torch_braid.demo`.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import torch_braid
from torch_braid import torchscript
from torch_braid.formatting import format_seconds
from torch_braid.racing.timing import Call, Effort, time_interleaved


def common_root(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    a = x + y
    return a + x, a + y


def two_branches(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x = x + x
    y = y + y
    return x + x, y + y


def small_transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(128, 4, 512, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(1000, 128), nn.TransformerEncoder(layer, 2)).eval()


def fuse(model: Callable[..., Any], inputs: tuple[Tensor, ...]) -> Callable[..., Any]:
    if isinstance(model, nn.Module):
        return torch_braid.compile(model, inputs)
    function = torchscript.trace(model, inputs)  # a function costs less to call than a module
    torch_braid.fuse_(function, strict=True)
    return function


def show(title: str, model: Callable[..., Any], *inputs: Tensor) -> None:
    print(f"== {title}\n\n{torch_braid.explain(model, inputs)}\n")
    fused = fuse(model, inputs)
    torch_braid.reset_stats()
    torch.testing.assert_close(fused(*inputs), model(*inputs))
    counters = torch_braid.stats()
    print(
        f"Matches eager PyTorch. Kernel launches: {counters['kernel_launches']}, "
        f"ops that fell back: {counters['fallback_ops']}."
    )
    calls = {"eager": Call(model, inputs), "Braid": Call(fused, inputs)}
    seconds = time_interleaved(calls, Effort(rounds=5, round_seconds=0.05))
    times = ", ".join(f"{name} {format_seconds(each)}" for name, each in seconds.items())
    print(f"A call: {times}. Speed-up: {seconds['eager'] / seconds['Braid']:.2f}x.\n")


@torch.no_grad()
def main() -> None:
    warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)
    torch.manual_seed(0)
    x, y = torch.randn(2, 4), torch.randn(2, 4)
    show("Two branches with a common root: a = x + y; a + x, a + y", common_root, x, y)
    show("Two branches without one: x = x + x; y = y + y; x + x, y + y", two_branches, x, y)
    show("A two-layer transformer on 16 tokens", small_transformer(), torch.randint(1000, (1, 16)))


if __name__ == "__main__":
    main()

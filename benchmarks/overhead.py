"""Times a warm call of the tiny two-branch graph against one of an empty TorchScript function."""

import torch
from torch import Tensor

import torch_braid
from torch_braid import torchscript
from torch_braid.demo import two_branches
from torch_braid.formatting import format_seconds
from torch_braid.racing.timing import THOROUGH, Call, time_interleaved

_TARGET = 1.4


def empty(x: Tensor, y: Tensor) -> None:
    pass


@torch.no_grad()
def main() -> None:
    inputs = torch.randn(2, 4), torch.randn(2, 4)
    fused = torch_braid.fuse_(torchscript.trace(two_branches, inputs), strict=True)
    calls = {"braid": Call(fused, inputs), "empty": Call(torchscript.script(empty), inputs)}
    seconds = time_interleaved(calls, THOROUGH)
    ratio = seconds["braid"] / seconds["empty"]
    print(", ".join(f"{name} {format_seconds(time)}" for name, time in seconds.items()))
    print(f"{ratio:.2f}x (target {_TARGET}x {'met' if ratio <= _TARGET else 'missed'})")


if __name__ == "__main__":
    main()

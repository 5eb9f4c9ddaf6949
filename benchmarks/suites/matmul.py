"""A sweep of linear layers with constant weights, named MxKxN."""

import torch

from benchmarks.workload import Suite, Workload

_SHAPES = [
    (1, 64, 64),
    (1, 768, 768),
    (1, 4096, 4096),
    (1, 1001, 333),
    (2, 1024, 4096),
    (4, 768, 3072),
    (7, 513, 1027),
    (16, 384, 1536),
    (16, 4096, 1024),
    (33, 64, 4096),
    (64, 64, 64),
    (100, 4096, 64),
    (128, 768, 768),
    (128, 3072, 768),
    (197, 768, 2304),
    (255, 257, 259),
    (512, 1024, 1024),
    (1023, 1025, 511),
    (2048, 64, 64),
    (2048, 512, 2048),
    (2048, 4096, 4096),
]


def linear_workload(m: int, k: int, n: int) -> Workload:
    return Workload(f"{m}x{k}x{n}", lambda: torch.nn.Linear(k, n), lambda: (torch.randn(m, k),))


SUITE = Suite("matmul", [linear_workload(*shape) for shape in _SHAPES], floor_target=0.9)

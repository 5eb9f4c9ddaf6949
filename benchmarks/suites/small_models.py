"""Models so small that overhead decides. Their ratios would carry the mean of any other suite."""

from dataclasses import replace

import torch
from torch import nn

from benchmarks.suites.training import CLASSES, ClassifierLoss, random_labels
from benchmarks.suites.transformers import in_bfloat16
from benchmarks.workload import Suite, Workload


def control_policy() -> nn.Module:
    hidden = [nn.Linear(48, 256), nn.ELU(), nn.Linear(256, 128), nn.ELU(), nn.Linear(128, 64)]
    return nn.Sequential(*hidden, nn.ELU(), nn.Linear(64, 12), nn.Tanh())


def mlp() -> nn.Module:
    hidden = [nn.Linear(256, 512), nn.LayerNorm(512), nn.GELU(), nn.Linear(512, 512), nn.GELU()]
    return ClassifierLoss(*hidden, nn.Linear(512, CLASSES))


def transformer() -> nn.Module:
    blocks = [
        nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, activation="gelu", batch_first=True)
        for _ in range(2)
    ]
    return ClassifierLoss(nn.Embedding(CLASSES, 128), *blocks, nn.Linear(128, CLASSES))


_POLICY = Workload("policy_mlp_1", control_policy, lambda: (torch.randn(1, 48),))
TRAINING_MLP = Workload(
    "training_mlp_128", mlp, lambda: (torch.randn(128, 256), random_labels(128)), trains=True
)

SUITE = Suite(
    "small_models",
    [
        _POLICY,
        replace(in_bfloat16(_POLICY), name="policy_mlp_bfloat16_1"),
        TRAINING_MLP,
        Workload(
            "training_transformer_8x64",
            transformer,
            lambda: (random_labels(8, 64), random_labels(8, 64)),
            trains=True,
        ),
    ],
    floor_target=1.0,
)

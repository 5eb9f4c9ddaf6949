"""Forward, backward and an optimiser's step, with the model behind torch.compile."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.workload import Suite, Workload

_CLASSES = 100


class ClassifierLoss(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.layers(inputs).flatten(0, -2), labels.flatten())


def mlp() -> nn.Module:
    hidden = [nn.Linear(256, 512), nn.LayerNorm(512), nn.GELU(), nn.Linear(512, 512), nn.GELU()]
    return ClassifierLoss(*hidden, nn.Linear(512, _CLASSES))


def transformer() -> nn.Module:
    blocks = [
        nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, activation="gelu", batch_first=True)
        for _ in range(2)
    ]
    return ClassifierLoss(nn.Embedding(_CLASSES, 128), *blocks, nn.Linear(128, _CLASSES))


def encoder_with_dropout() -> nn.Module:
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4)]
    return ClassifierLoss(nn.Embedding(_CLASSES, 256), *blocks, nn.Linear(256, _CLASSES))


def resnet18() -> nn.Module:
    import torchvision

    return ClassifierLoss(torchvision.models.resnet18(num_classes=_CLASSES))


def _labels(*shape: int) -> Tensor:
    return torch.randint(_CLASSES, shape)


SUITE = Suite(
    "training",
    [
        Workload("mlp_128", mlp, lambda: (torch.randn(128, 256), _labels(128)), trains=True),
        Workload(
            "transformer_8x64", transformer, lambda: (_labels(8, 64), _labels(8, 64)), trains=True
        ),
        Workload(
            "encoder_dropout_8x128",
            encoder_with_dropout,
            lambda: (_labels(8, 128), _labels(8, 128)),
            trains=True,
            draws=True,
            has_kinks=True,
        ),
        Workload(
            "resnet18_8",
            resnet18,
            lambda: (torch.randn(8, 3, 224, 224), _labels(8)),
            trains=True,
            has_kinks=True,
        ),
    ],
    floor_target=1.0,
)

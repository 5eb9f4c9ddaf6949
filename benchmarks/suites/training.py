"""Forward, backward and an optimiser's step, with the model behind torch.compile."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.workload import Suite, Workload

CLASSES = 100


class ClassifierLoss(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.layers(inputs).flatten(0, -2), labels.flatten())


def encoder_with_dropout() -> nn.Module:
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4)]
    return ClassifierLoss(nn.Embedding(CLASSES, 256), *blocks, nn.Linear(256, CLASSES))


def resnet18() -> nn.Module:
    import torchvision

    return ClassifierLoss(torchvision.models.resnet18(num_classes=CLASSES))


def random_labels(*shape: int) -> Tensor:
    return torch.randint(CLASSES, shape)


SUITE = Suite(
    "training",
    [
        Workload(
            "encoder_dropout_8x128",
            encoder_with_dropout,
            lambda: (random_labels(8, 128), random_labels(8, 128)),
            trains=True,
            draws=True,
            has_kinks=True,
        ),
        Workload(
            "resnet18_8",
            resnet18,
            lambda: (torch.randn(8, 3, 224, 224), random_labels(8)),
            trains=True,
            has_kinks=True,
        ),
    ],
    floor_target=1.0,
)

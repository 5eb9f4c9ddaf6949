"""torchvision's classifiers."""

import torch
from torch import nn

from benchmarks.workload import Suite, Workload


def classifier(name: str) -> nn.Module:
    import torchvision

    model = torchvision.models.get_model(name)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
        elif isinstance(module, nn.Linear):
            module.reset_parameters()  # ViT's head starts at zero, which would pass any check
    # Without real batch statistics, activations shrink into denormals, which are slow.
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    return model


def classifier_workload(name: str, batch: int) -> Workload:
    return Workload(
        f"{name}_{batch}", lambda: classifier(name), lambda: (torch.randn(batch, 3, 224, 224),)
    )


SUITE = Suite(
    "vision",
    [
        classifier_workload("resnet18", 1),
        classifier_workload("resnet50", 1),
        classifier_workload("mobilenet_v2", 1),
        classifier_workload("efficientnet_b0", 1),
        classifier_workload("vit_b_16", 1),
        classifier_workload("resnet18", 8),
    ],
    mean_target=1.45,
    floor_target=1.15,
)

"""Workloads that are never tuned on, to show whether the gains carry over. Keep it that way."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

from benchmarks.suites.transformers import TextEncoder, sentences
from benchmarks.suites.vision import classifier_workload
from benchmarks.workload import Suite, Workload, function_workload


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    probability = logits.sigmoid()
    hit = probability * targets + (1 - probability) * (1 - targets)
    return (-((1 - hit) ** 2) * (hit + 1e-7).log()).mean()


def gaussian_mixture(points: Tensor, means: Tensor, log_scales: Tensor) -> Tensor:
    standardized = (points[:, None, :] - means) * torch.exp(-log_scales)
    return (-0.5 * standardized.square() - log_scales).sum(-1).logsumexp(-1)


def group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, 32, weight, bias))


def small_llama() -> nn.Module:
    from transformers import LlamaConfig, LlamaModel

    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 4}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    return TextEncoder(LlamaModel(LlamaConfig(**sizes, **heads, use_cache=False)))


SUITE = Suite(
    "held_out",
    [
        function_workload(
            "focal_loss_8732x21",
            focal_loss,
            lambda: (randn(8732, 21), torch.rand(8732, 21).round()),
        ),
        function_workload(
            "gaussian_mixture_500x24x39",
            gaussian_mixture,
            lambda: (randn(500, 39), randn(24, 39), randn(24, 39) / 4),
        ),
        function_workload(
            "group_norm_silu_320x40x40",
            group_norm_silu,
            lambda: (randn(1, 320, 40, 40), randn(320), randn(320)),
        ),
        Workload("llama_4_layers_1x45", small_llama, lambda: sentences(1, 45)),
        classifier_workload("regnet_y_400mf", 1),
        classifier_workload("squeezenet1_1", 3),
    ],
)

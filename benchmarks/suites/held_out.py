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


def small_t5() -> nn.Module:
    from transformers import T5Config, T5EncoderModel

    return TextEncoder(T5EncoderModel(T5Config(num_layers=3)))  # otherwise t5-small's sizes


class Recommender(nn.Module):
    """Dense features and a row of each table meet in dot products, as in DLRM."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(5000, 48) for _ in range(12))
        self.bottom = nn.Sequential(nn.Linear(13, 200), nn.ReLU(), nn.Linear(200, 48), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(48 + 13 * 13, 300), nn.ReLU(), nn.Linear(300, 1))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        summary = self.bottom(dense)
        rows = [table(ids[:, column]) for column, table in enumerate(self.tables)]
        features = torch.stack([summary, *rows], dim=1)
        pairs = features @ features.transpose(1, 2)
        return self.top(torch.cat((summary, pairs.flatten(1)), dim=1)).sigmoid()


class Upscaler(nn.Module):
    """Triples an image's resolution, as in ESPCN."""

    def __init__(self) -> None:
        super().__init__()
        self.extract = nn.Conv2d(3, 56, 5, padding=2)
        self.mix = nn.Conv2d(56, 40, 3, padding=1)
        self.spread = nn.Conv2d(40, 3 * 9, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features = F.leaky_relu(self.mix(self.extract(image).tanh()))
        return F.pixel_shuffle(self.spread(features), 3)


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
        Workload("t5_3_layers_2x37", small_t5, lambda: sentences(2, 37)),
        Workload(
            "recommender_200", Recommender, lambda: (randn(200, 13), torch.randint(5000, (200, 12)))
        ),
        Workload("upscaler_90x160", Upscaler, lambda: (torch.rand(1, 3, 90, 160),)),
    ],
)

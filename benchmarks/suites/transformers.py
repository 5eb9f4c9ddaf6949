"""Transformers as Hugging Face writes them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from benchmarks.workload import Suite, Workload


class TextEncoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


class DecodingStep(nn.Module):
    """Takes a token and each layer's keys and values; gives the logits and the grown cache."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache = DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(input_ids=token, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def bert(**sizes: Any) -> nn.Module:
    from transformers import BertConfig, BertModel

    return TextEncoder(BertModel(BertConfig(**sizes), add_pooling_layer=False))


def minilm() -> nn.Module:
    return bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def distilgpt2_step() -> nn.Module:
    from transformers import GPT2Config, GPT2LMHeadModel

    return DecodingStep(GPT2LMHeadModel(GPT2Config(n_layer=6)))


def sentences(batch: int, length: int) -> tuple[Tensor, Tensor]:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1::2, length * 3 // 4 :] = 0
    return torch.randint(30000, (batch, length)), mask


def _token_and_cache() -> tuple[Tensor, ...]:
    return torch.tensor([[464]]), *(torch.randn(1, 12, 63, 64) for _ in range(12))


def in_bfloat16(workload: Workload) -> Workload:
    def convert(tensor: Tensor) -> Tensor:
        return tensor.bfloat16() if tensor.is_floating_point() else tensor

    return Workload(
        workload.name,
        lambda: workload.make_model().bfloat16(),
        lambda: tree_map(convert, workload.make_inputs()),
    )


SUITE = Suite(
    "transformers",
    [
        Workload("minilm_1x16", minilm, lambda: sentences(1, 16)),
        Workload("minilm_8x128", minilm, lambda: sentences(8, 128)),
        Workload("bert_base_1x128", bert, lambda: sentences(1, 128)),
        Workload("distilgpt2_step", distilgpt2_step, _token_and_cache),
    ],
    mean_target=1.7,
    floor_target=1.15,
)
BFLOAT16_SUITE = Suite("bfloat16", [in_bfloat16(workload) for workload in SUITE.workloads])

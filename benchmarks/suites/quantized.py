"""Pretrained models in int8, on real text and photographs. They come from the Hugging Face hub."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks import samples
from benchmarks.quantizing import Quantization
from benchmarks.workload import Suite, Workload

_MINILM = "sentence-transformers/all-MiniLM-L12-v2"
_DISTILBERT = "distilbert/distilbert-base-uncased"
_BERT = "dslim/bert-base-NER"
_CALIBRATION_BATCHES = 4


class _Encoder(nn.Module):
    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained(name)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens).last_hidden_state


def _text(
    label: str, name: str, rows: int, length: int, quantize: Callable[[Any], Any] | None = None
) -> Workload:
    def batches(first: int, count: int) -> list[tuple[Tensor]]:
        starts = range(first * rows, (first + count) * rows, rows)
        return [(samples.token_ids(name, rows, length, start),) for start in starts]

    def make_model() -> Any:
        model = _Encoder(name).eval()
        return quantize(model) if quantize else model

    calibration = None if quantize else functools.partial(batches, 2, _CALIBRATION_BATCHES)
    task = Quantization(lambda: batches(0, 2), calibration, is_transformer=True)
    return Workload(
        f"{label}_{rows}x{length}", make_model, lambda: batches(0, 1)[0], quantizes=task
    )


def _photographs() -> list[tuple[Tensor]]:
    return [(samples.photograph(name),) for name in samples.PHOTOGRAPHS]


def _vision(label: str, name: str, quantize: Callable[[Any], Any] | None = None) -> Workload:
    def make_model() -> Any:
        import timm

        model = timm.create_model(name, pretrained=True).eval()
        return quantize(model) if quantize else model

    task = Quantization(_photographs, None if quantize else samples.calibration_photographs)
    return Workload(label, make_model, lambda: _photographs()[0], quantizes=task)


@torch.no_grad()
def _static(model: nn.Module) -> nn.Module:
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    examples = samples.calibration_photographs()
    observed = quantize_fx.prepare_fx(
        copy.deepcopy(model), get_default_qconfig_mapping(), examples[0]
    )
    for example in examples:
        observed(*example)
    return quantize_fx.convert_fx(observed)


def _dynamic(model: nn.Module) -> nn.Module:
    return torch.ao.quantization.quantize_dynamic(model, {nn.Linear})


def _torchao(config: str, model: nn.Module) -> nn.Module:
    from torchao import quantization

    quantization.quantize_(model, getattr(quantization, config)())
    return model


SUITE = Suite(
    "int8",
    [
        _text("minilm", _MINILM, 8, 100),
        _text("distilbert", _DISTILBERT, 1, 128),
        _text("bert_base", _BERT, 1, 128),
        _vision("resnet50", "resnet50.a1_in1k"),
        _vision("mobilenet_v2", "mobilenetv2_100.ra_in1k"),
    ],
    mean_target=1.25,
    floor_target=1.0,
)

CAME_QUANTIZED_SUITE = Suite(
    "came_quantized",
    [
        _vision("static_resnet50", "resnet50.a1_in1k", _static),
        _vision("static_mobilenet_v2", "mobilenetv2_100.ra_in1k", _static),
        _text("dynamic_distilbert", _DISTILBERT, 1, 128, _dynamic),
        _text(
            "torchao_weights_minilm",
            _MINILM,
            1,
            16,
            functools.partial(_torchao, "Int8WeightOnlyConfig"),
        ),
        _text(
            "torchao_dynamic_distilbert",
            _DISTILBERT,
            1,
            128,
            functools.partial(_torchao, "Int8DynamicActivationInt8WeightConfig"),
        ),
    ],
    floor_target=1.3,
)

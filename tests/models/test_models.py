"""Whole models become one group in which no ATen op computes anything."""

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

import torch_braid
from checks import assert_agrees, groups, unfused_kinds
from models import MAKERS, make
from torch_braid import torchscript

ALLOCATIONS = {"aten::empty", "aten::empty_strided"}
SCRIPTED = [
    "transformer_encoder",
    "resnet",
    "convnext",
    "densenet",
    "shufflenet",
    "vit",
    "swin",
    "unet",
    "lstm",
    "recommender",
]


def assert_whole(compiled, model, inputs):
    assert unfused_kinds(compiled.graph) == []
    assert len(groups(compiled.graph)) == 1
    assert assert_agrees(compiled, model, *inputs).error is None
    assert torch_braid.stats()["fallback_ops"] == 0
    assert torch_braid.stats()["kernel_launches"] > 0

    with torch.no_grad(), profile(activities=[ProfilerActivity.CPU]) as profiler:
        compiled(*inputs)
    names = {event.name for event in profiler.events()}
    assert {name for name in names if name.startswith("aten::")} <= ALLOCATIONS


@pytest.mark.parametrize("name", MAKERS)
def test_traced_model_is_whole(name):
    model, inputs = make(name)
    assert_whole(torch_braid.compile(model, inputs), model, inputs)


@pytest.mark.parametrize("name", SCRIPTED)
def test_scripted_model_is_whole(name):
    model, inputs = make(name)
    assert_whole(torch_braid.compile(torchscript.script(model), inputs), model, inputs)

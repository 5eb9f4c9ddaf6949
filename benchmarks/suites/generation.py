"""SmolLM2-135M through `accelerate`. In floats it has random weights, with full mantissas."""

import dataclasses
from typing import Any

import torch

from benchmarks.generating import (
    PRETRAINED,
    PROMPT_TOKENS,
    Task,
    time_prompt,
    time_token,
    time_token_of_generate,
)
from benchmarks.workload import Suite, Workload

_TASKS = {
    "prompt": Task(time_prompt, PROMPT_TOKENS),
    "token": Task(time_token),
    "generate": Task(time_token_of_generate),
}


def smollm2(dtype: torch.dtype) -> Any:
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        rope_theta=100000.0,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    return AutoModelForCausalLM.from_config(config, dtype=dtype)


def _workload(dtype: str, task: str) -> Workload:
    name = f"smollm2_{dtype}_{task}"
    return Workload(name, lambda: smollm2(getattr(torch, dtype)), tuple, generates=_TASKS[task])


SUITE = Suite(
    "generation", [_workload(dtype, task) for dtype in ("float32", "bfloat16") for task in _TASKS]
)


def _pretrained() -> Any:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    return model


QUANTIZED_SUITE = Suite(
    "quantized_generation",
    [
        Workload(
            f"smollm2_{precision}_{name}",
            _pretrained,
            tuple,
            generates=dataclasses.replace(task, precision=precision),
        )
        for precision in ("int8", "int4")
        for name, task in _TASKS.items()
    ],
)

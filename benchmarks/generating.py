"""Races a language model as its library runs it, with and without Braid, and llama.cpp."""

import copy
import functools
import importlib.util
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

import torch_braid
from benchmarks import samples
from benchmarks.llama_cpp import LlamaCpp
from benchmarks.reference import LeastWork
from torch_braid.formatting import summarize_error
from torch_braid.racing.race import Entry, check_answer

LLAMA_CPP = "llama.cpp"
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS, NEW_TOKENS = 128, 64
_PASSAGES = 6  # of the prompt's and the new tokens' length, for the perplexity
_PROMPT = list(range(1000, 1000 + 37 * PROMPT_TOKENS, 37))


class Decoder(Protocol):
    def start(self, prompt: list[int]) -> Tensor:
        """Empties the cache, and then does as `feed`."""

    def feed(self, tokens: list[int]) -> Tensor:
        """Gives the logits after the last token."""


class Transformers:
    def __init__(self, model: Any) -> None:
        self.model = model

    def start(self, prompt: list[int]) -> Tensor:
        self._cache = None
        return self.feed(prompt)

    def feed(self, tokens: list[int]) -> Tensor:
        result = self.model(torch.tensor([tokens]), cache=self._cache, logits_to_keep=1)
        self._cache = result.cache
        return result.logits[0, -1]


def time_prompt(decoder: Decoder) -> float:
    start = time.perf_counter()
    decoder.start(_PROMPT)
    return time.perf_counter() - start


def time_token(decoder: Decoder) -> float:
    logits = decoder.start(_PROMPT)
    start = time.perf_counter()
    for _ in range(NEW_TOKENS):
        logits = decoder.feed([int(logits.float().numpy().argmax())])
    return (time.perf_counter() - start) / NEW_TOKENS


def time_token_of_generate(decoder: Decoder) -> float:
    """From the first new token to the last. llama.cpp has only the loop of `time_token`."""
    if not isinstance(decoder, Transformers):
        return time_token(decoder)
    times = []

    def note_time(tokens: Tensor, scores: Tensor) -> Tensor:
        times.append(time.perf_counter())
        return scores

    prompt = torch.tensor([_PROMPT])
    decoder.model.generate(prompt, max_new_tokens=NEW_TOKENS + 1, logits_processor=[note_time])
    return (times[-1] - times[0]) / NEW_TOKENS


@dataclass(frozen=True)
class Task:
    time: Callable[[Decoder], float]
    tokens: int = 1  # that pass through the layers in that time
    precision: Any = None  # if set, the model is `PRETRAINED`

    def least_work(self, model: Any) -> LeastWork:
        layers = sum(weight.numel() for weight in model.model.layers.parameters())
        flops = 2 * (layers * self.tokens + model.lm_head.weight.numel())
        return LeastWork(flops, sum(weight.nbytes for weight in model.parameters()))


@dataclass(frozen=True)
class _Timed:
    task: Task
    decoder: Decoder

    def time_round(self, seconds: float) -> float:
        return self.task.time(self.decoder)


def _answers(decoder: Decoder) -> list[Tensor]:
    return [decoder.start(_PROMPT).clone(), decoder.feed(_PROMPT[:1]).clone()]


def perplexity(decoder: Decoder) -> float:
    """Of real text, fed one token at a time."""
    losses = []
    for first, *rest in samples.token_ids(
        PRETRAINED, _PASSAGES, PROMPT_TOKENS + NEW_TOKENS
    ).tolist():
        logits = decoder.start([first])
        for token in rest:
            losses.append(-float(logits.log_softmax(0)[token]))
            logits = decoder.feed([token])
    return math.exp(statistics.mean(losses))


@torch.no_grad()
def enter_all(model: Any, task: Task, peers: Sequence[str], directory: Path) -> dict[str, Entry]:
    twin = copy.deepcopy(model)
    makers: dict[str, Callable[[], Decoder]] = {
        "braid": lambda: Transformers(torch_braid.accelerate(twin, precision=task.precision))
    }
    if "eager" in peers and not task.precision:
        makers["eager"] = functools.partial(Transformers, model)
    if LLAMA_CPP in peers:
        length = PROMPT_TOKENS + NEW_TOKENS
        makers[LLAMA_CPP] = functools.partial(
            LlamaCpp, model, directory / "model.gguf", length, task.precision
        )
    expected = _answers(Transformers(model))
    measures_error = task.precision and task.time is time_token
    in_floats = perplexity(Transformers(model)) if measures_error else None
    entries = {name: Entry() for name in makers}
    for name, entry in entries.items():
        start = time.perf_counter()
        try:
            decoder = makers[name]()
            answers = _answers(decoder)
            entry.score.first_result_seconds = time.perf_counter() - start
            # llama.cpp keeps its cache in float16, and gives float32 whatever the weights are.
            is_rounded = name == LLAMA_CPP and model.dtype == torch.float32
            dtype = torch.float16 if is_rounded else model.dtype
            if in_floats:
                entry.score.error = perplexity(decoder) / in_floats - 1
            elif not task.precision:
                check_answer([x.to(dtype) for x in answers], [x.to(dtype) for x in expected])
            if name == "braid":
                task.time(decoder)  # meets the task's own kinds of call
            entry.calls.append(_Timed(task, decoder))
        except Exception as error:  # a peer may fail in any way, and the race goes on without it
            entry.score.note = summarize_error(error)
    return entries


def installed_peers() -> list[str]:
    return [LLAMA_CPP] if all(map(importlib.util.find_spec, ("llama_cpp", "gguf"))) else []

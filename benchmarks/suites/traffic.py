"""Requests as a service gets them: no shape comes twice."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn, randn

from benchmarks.suites.transformers import DecodingStep, minilm, sentences
from benchmarks.suites.vision import classifier
from benchmarks.workload import Inputs, Suite, Traffic, Workload

Sizes = tuple[int, int]

_LEAST_POOL = 1024  # shapes to draw from, so that a short run and a longer one meet the same mix
_DECODER_LAYERS, _DECODER_KEY_HEADS, _DECODER_VOCABULARY = 8, 2, 32000


class SpeechRecognizer(nn.Module):
    """A bidirectional LSTM that gives a letter's log-probabilities for each frame."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 29)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.lstm(frames)[0]).log_softmax(-1)


class GraphNetwork(nn.Module):
    """Each layer joins a node's features with the mean of its neighbours', as in GraphSAGE."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
        self.others = nn.ModuleList(nn.Linear(64, 64, bias=False) for _ in range(3))
        self.head = nn.Linear(64, 16)

    def forward(self, features: Tensor, edges: Tensor) -> Tensor:
        sources, targets = edges[0], edges[1][:, None]

        def sum_at_targets(messages: Tensor) -> Tensor:
            totals = messages.new_zeros(features.shape[0], messages.shape[1])
            return totals.scatter_add(0, targets.expand_as(messages), messages)

        degrees = sum_at_targets(torch.ones_like(targets, dtype=features.dtype)).clamp(min=1)
        x = features
        for own, others in zip(self.own, self.others, strict=True):
            x = (own(x) + others(sum_at_targets(x.index_select(0, sources)) / degrees)).relu()
        return self.head(x)


def llama_step() -> nn.Module:
    """Llama's layers, in sizes whose cache can grow for 10,000 tokens in a few minutes."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=_DECODER_VOCABULARY,
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=_DECODER_LAYERS,
        num_attention_heads=8,
        num_key_value_heads=_DECODER_KEY_HEADS,
    )
    return DecodingStep(LlamaForCausalLM(config))


def _token_and_cache(length: int = 24) -> Inputs:
    cache = (randn(1, _DECODER_KEY_HEADS, length, 64) for _ in range(2 * _DECODER_LAYERS))
    return torch.randint(_DECODER_VOCABULARY, (1, 1)), *cache


def _decoding_steps(count: int) -> Iterator[Inputs]:
    _, *cache = _token_and_cache()
    for _ in range(count):
        token, *news = _token_and_cache(1)
        cache = [torch.cat(parts, dim=2) for parts in zip(cache, news, strict=True)]
        yield token, *cache


def _graph(nodes: int, edges: int) -> Inputs:
    return randn(nodes, 64), torch.randint(nodes, (2, edges))


def _smallest(pairs: Iterable[Sizes], count: int) -> list[Sizes]:
    """Batches grow only as far as the count needs: most requests of a service are small."""
    return sorted(pairs, key=math.prod)[: max(count, _LEAST_POOL)]


def _workload(
    name: str,
    make_model: Callable[[], nn.Module],
    make_inputs: Callable[[int, int], Inputs],
    example: Sizes,
    pool: Callable[[int], Iterable[Sizes]],
    dynamic_axes: Sequence[Mapping[int, str]],
) -> Workload:
    """Draws the two sizes of each request from a pool, which is given the number to draw."""

    def make_requests(count: int) -> Iterator[Inputs]:
        choices = [sizes for sizes in pool(count + 1) if sizes != example]
        random.Random(0).shuffle(choices)
        if len(choices) < count:
            raise ValueError(f"{name} has only {len(choices)} different shapes")
        return itertools.starmap(make_inputs, choices[:count])

    traffic = Traffic(make_requests, dynamic_axes)
    return Workload(name, make_model, lambda: make_inputs(*example), traffic=traffic)


SUITE = Suite(
    "traffic",
    [
        _workload(
            "minilm_sentences",
            minilm,
            sentences,
            example=(2, 48),
            pool=lambda count: _smallest(itertools.product(range(1, 129), range(8, 513)), count),
            dynamic_axes=[{0: "batch", 1: "length"}] * 2,
        ),
        Workload(
            "llama_growing_cache",
            llama_step,
            _token_and_cache,
            traffic=Traffic(_decoding_steps, [{}, *[{2: "past"}] * 2 * _DECODER_LAYERS]),
        ),
        _workload(
            "lstm_utterances",
            SpeechRecognizer,
            lambda batch, frames: (randn(batch, frames, 80),),
            example=(2, 100),
            pool=lambda count: _smallest(itertools.product(range(1, 65), range(50, 3001)), count),
            dynamic_axes=[{0: "batch", 1: "frames"}],
        ),
        _workload(
            "mobilenet_v3_photographs",
            lambda: classifier("mobilenet_v3_large"),
            lambda height, width: (randn(1, 3, height, width),),
            example=(224, 256),
            pool=lambda _: itertools.product(range(160, 385), repeat=2),
            dynamic_axes=[{2: "height", 3: "width"}],
        ),
        _workload(
            "graph_network",
            GraphNetwork,
            _graph,
            example=(1000, 8000),
            pool=lambda _: ((n, n * degree) for n in range(200, 3001) for degree in range(4, 13)),
            dynamic_axes=[{0: "nodes"}, {1: "edges"}],
        ),
    ],
    mean_target=1.3,
    floor_target=1.05,
)

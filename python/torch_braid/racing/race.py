"""Prepares the contestants, checks their answers and times them."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import torch_braid
from torch_braid.contract import relative_error
from torch_braid.formatting import summarize_error
from torch_braid.precision import is_quantized
from torch_braid.racing.contestants import CONTESTANTS, ONNX_PEERS
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import QUICK, Call, Effort, Timeable, time_interleaved, time_rounds

# As a share of an output's largest value. These catch a wrong program, and leave room for every
# peer's own rounding.
_TOLERANCES = {torch.bfloat16: 0.1, torch.float16: 0.02}
_DEFAULT_TOLERANCE = 2e-3
# The relative error of a gradient with kinks. Eager's own, against float64, is up to 0.006 in
# ResNet-18, and some of its elements are off by ten times the default tolerance.
_MOST_ERROR_WITH_KINKS = 0.02
MOST_LOSS = 0.6  # a relative error that no quantiser explains
_WARM_UP_CALLS = 2  # TorchScript's executor optimises a graph at its second call


@dataclass
class Score:
    seconds: float | None = None
    first_result_seconds: float | None = None
    note: str | None = None  # why there is no time, or what to know about it
    groups: int | None = None  # the fusion groups that one of Braid's calls runs
    rounds: list[float] = field(default_factory=list)  # the seconds of a call, in each round
    error: float | None = None  # if the precision is lowered: relative, or the rise in perplexity


@dataclass
class Entry:
    score: Score = field(default_factory=Score)
    calls: list[Timeable] = field(default_factory=list)


def flatten_outputs(outputs: Any) -> list[torch.Tensor]:
    return [torch.as_tensor(leaf) for leaf in tree_leaves(outputs) if leaf is not None]


def check_answer(outputs: Any, expected: Sequence[torch.Tensor]) -> None:
    """Raises ValueError unless the outputs are the expected ones."""
    actual = flatten_outputs(outputs)
    if [(t.shape, t.dtype) for t in actual] != [(t.shape, t.dtype) for t in expected]:
        raise ValueError("wrong answer: the outputs differ in number, shape or dtype")
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if wanted.is_floating_point() and wanted.numel():
            scale = wanted.nan_to_num(0, 0, 0).abs().max().item()
            tolerance = scale * _TOLERANCES.get(wanted.dtype, _DEFAULT_TOLERANCE)
            matches = torch.allclose(got, wanted, rtol=0, atol=tolerance, equal_nan=True)
        else:
            matches = torch.equal(got, wanted)
        if not matches:
            error = (got.double() - wanted.double()).abs().max().item()
            raise ValueError(f"wrong answer: output {index} is off by up to {error:.3g}")


def _measure_loss(outputs: Any, expected: Sequence[torch.Tensor], most: float = MOST_LOSS) -> float:
    pairs = zip(flatten_outputs(outputs), expected, strict=True)
    loss = max((relative_error(a, b) for a, b in pairs if b.is_floating_point()), default=0.0)
    if not loss < most:
        raise ValueError(f"wrong answer: the relative error is {loss:.0%}")
    return loss


def _measure_conversion(outputs: Any, expected: Sequence[torch.Tensor]) -> float:
    """A file of the user's may be quantised, and may have fewer or more outputs than the model."""
    pairs = list(zip(flatten_outputs(outputs), expected, strict=False))
    for index, (got, wanted) in enumerate(pairs):
        if got.shape != wanted.shape:
            shapes = f"{list(got.shape)}, and the model's is {list(wanted.shape)}"
            raise ValueError(f"wrong answer: output {index} is {shapes}")
    return _measure_loss([got for got, _ in pairs], expected[: len(pairs)])


def note_counters(call: Call, score: Score) -> None:
    torch_braid.reset_stats()
    call()
    counters = torch_braid.stats()
    score.groups = counters["group_calls"]
    if not counters["kernel_launches"]:
        score.note = "no kernel ran"
    elif counters["fallback_ops"]:
        score.note = f"{counters['fallback_ops']} ops fell back"


@torch.no_grad()
def enter(name: str, subject: Subject, expected: Sequence[torch.Tensor]) -> Entry:
    """Gets one contestant ready. If it fails or answers wrongly, it has no calls and a note."""
    entry = Entry()
    start = time.perf_counter()
    try:
        for call in CONTESTANTS[name](subject):
            outputs = call()
            seconds = time.perf_counter() - start
            if name == "braid" and hasattr(call.function, "graph") and is_quantized(call.function):
                entry.score.error = _measure_loss(outputs, expected)
            elif call.has_own_draws:
                pass  # its contestant also yields a call with eager's draws
            elif subject.has_kinks:
                check_answer(outputs[0], expected[:1])
                _measure_loss(outputs, expected, _MOST_ERROR_WITH_KINKS)
            elif subject.onnx and name in ONNX_PEERS:
                entry.score.error = _measure_conversion(outputs, expected)
            else:
                check_answer(outputs, expected)
            if not entry.calls:
                entry.score.first_result_seconds = seconds
            call.mean_seconds(_WARM_UP_CALLS)
            entry.calls.append(call)
            if name == "braid":
                note_counters(call, entry.score)
    except Exception as error:  # a peer may fail in any way, and the race goes on without it
        entry.score.note = None if entry.calls else summarize_error(error)
    return entry


def fastest(calls: Sequence[Timeable]) -> Timeable:
    if len(calls) == 1:
        return calls[0]
    seconds = time_interleaved(dict(enumerate(calls)), QUICK)
    return calls[min(seconds, key=seconds.__getitem__)]


@torch.no_grad()
def race(
    entries: Mapping[str, Entry], effort: Effort, before_round: Callable[[], None] = lambda: None
) -> dict[str, Score]:
    calls = {name: fastest(entry.calls) for name, entry in entries.items() if entry.calls}
    for name, rounds in time_rounds(calls, effort, before_round).items():
        entries[name].score.seconds = statistics.median(rounds)
        entries[name].score.rounds = rounds
    return {name: entry.score for name, entry in entries.items()}


def speedup(scores: Mapping[str, Score]) -> float | None:
    """The best peer's time over Braid's."""
    times = {name: score.seconds for name, score in scores.items() if score.seconds}
    own = times.pop("braid", None)
    return min(times.values()) / own if own and times else None

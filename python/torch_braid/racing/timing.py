"""Times calls fairly: in interleaved rounds, each started once every thread has gone to sleep."""

import contextlib
import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

Key = TypeVar("Key")


class Timeable(Protocol):
    def time_round(self, seconds: float) -> float:
        """The mean time of the calls in a round of about that length."""


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Call:
    """A function with its arguments, kept apart so that timing it adds no wrapper."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    # Neither is timed. They go from a model's inputs to arguments, and from a result to outputs.
    convert: Callable[[tuple[Any, ...]], tuple[Any, ...]] = _unchanged
    read: Callable[[Any], Any] = _unchanged
    has_own_draws: bool = False  # so its answer is not eager's

    def __call__(self) -> Any:
        return self.read(self.function(*self.arguments))

    def on(self, inputs: tuple[Any, ...]) -> "Call":
        """The same call, on other inputs of the model."""
        return replace(self, arguments=self.convert(inputs))

    def mean_seconds(self, repeats: int) -> float:
        function, arguments = self.function, self.arguments
        start = time.perf_counter()
        for _ in range(repeats):
            function(*arguments)
        return (time.perf_counter() - start) / repeats

    def time_round(self, seconds: float) -> float:
        # Doubling the count wakes the threads, refills the caches and finds the call's rough cost.
        repeats = 1
        while (estimate := self.mean_seconds(repeats)) * repeats < seconds / 8:
            repeats *= 2
        return self.mean_seconds(math.ceil(seconds / estimate))


@dataclass(frozen=True)
class Effort:
    rounds: int
    round_seconds: float


QUICK = Effort(rounds=3, round_seconds=0.02)
THOROUGH = Effort(rounds=9, round_seconds=0.1)


def wait_for_idle_threads() -> None:
    """Idle OpenMP and ONNX Runtime threads spin for a while, on the next contestant's cores."""
    nap = 0.005
    for _ in range(100):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 10:
            return


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@without_garbage_collection()
def time_rounds(
    calls: Mapping[Key, Timeable], effort: Effort, before_round: Callable[[], None] = lambda: None
) -> dict[Key, list[float]]:
    """The seconds that each call takes in each round. Every other round runs in reverse order."""
    rounds: dict[Key, list[float]] = {key: [] for key in calls}
    order = list(calls)
    for _ in range(effort.rounds):
        before_round()
        for key in order:
            wait_for_idle_threads()
            rounds[key].append(calls[key].time_round(effort.round_seconds))
        order.reverse()
    return rounds


def time_interleaved(
    calls: Mapping[Key, Timeable], effort: Effort, before_round: Callable[[], None] = lambda: None
) -> dict[Key, float]:
    """The seconds that each call takes: the median of its rounds."""
    rounds = time_rounds(calls, effort, before_round)
    return {key: statistics.median(seconds) for key, seconds in rounds.items()}

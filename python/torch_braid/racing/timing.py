"""Times calls fairly: in interleaved rounds, each started once every thread has gone to sleep."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Key = TypeVar("Key")


@dataclass(frozen=True)
class Call:
    """A function with its arguments, kept apart so that timing it adds no wrapper."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    def __call__(self) -> Any:
        return self.function(*self.arguments)

    def mean_seconds(self, repeats: int) -> float:
        function, arguments = self.function, self.arguments
        start = time.perf_counter()
        for _ in range(repeats):
            function(*arguments)
        return (time.perf_counter() - start) / repeats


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


def _time_round(call: Call, seconds: float) -> float:
    wait_for_idle_threads()
    # Doubling the count wakes the threads, refills the caches and finds the call's rough cost.
    repeats = 1
    while (estimate := call.mean_seconds(repeats)) * repeats < seconds / 8:
        repeats *= 2
    return call.mean_seconds(math.ceil(seconds / estimate))


def time_interleaved(
    calls: Mapping[Key, Call], effort: Effort, before_round: Callable[[], None] = lambda: None
) -> dict[Key, float]:
    """The seconds that each call takes: the median of its rounds."""
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    gc.disable()
    try:
        for _ in range(effort.rounds):
            before_round()
            for key, call in calls.items():
                samples[key].append(_time_round(call, effort.round_seconds))
    finally:
        gc.enable()
    return {key: statistics.median(seconds) for key, seconds in samples.items()}

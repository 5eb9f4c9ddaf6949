"""Lets `explain` and the idle watch follow what the units do with one thread's calls."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torch import nn

from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.variant import Refusal, Variant


class Listener:
    """A unit hands it each step to run. `layer` is the path of the unit's module."""

    def captured(self, variant: Variant) -> None:
        """The new graph has served its first call."""

    def run(self, layer: str, variant: Variant, arguments: Structure) -> Any:
        return variant.run(arguments)

    def run_in_python(
        self, layer: str, module: nn.Module, refusal: Refusal, call: Callable[[], Any]
    ) -> Any:
        return call()


class _ThreadState(threading.local):
    runs_python = False  # for every unit, as during a capture
    listener: Listener | None = None


thread = _ThreadState()

SomeListener = TypeVar("SomeListener", bound=Listener)


@contextlib.contextmanager
def listening(listener: SomeListener) -> Iterator[SomeListener]:
    earlier, thread.listener = thread.listener, listener
    try:
        yield listener
    finally:
        thread.listener = earlier

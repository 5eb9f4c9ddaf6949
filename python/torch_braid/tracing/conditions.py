"""What must hold for a later call to take the path that was traced."""

import os
import sys
import types
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch

from torch_braid._native import _C
from torch_braid.tracing.graphs import traced_graph

TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
BRAID_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PRINTING = torch._tensor_str.__file__
# Torch's own warnings about the reads that become conditions.
_NOW_CHECKED = r"Converting a tensor to a Python (boolean|integer|float|number|index)|Using len "
_READ = "a size or value that Python read"


class Condition(NamedTuple):
    subject: str  # what differs from the example, if it does not hold
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Conditions(list[Condition]):
    """Each is a bool output of the traced graph. They come first, and in this order."""

    def require(self, holds: torch._C.Value, condition: Condition) -> None:
        traced_graph().registerOutput(holds)
        self.append(condition)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Adds one for each size or value that Python reads within the block."""
        watcher, token = _C.ReadWatcher(_running_instruction), _watching.set(self)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", _NOW_CHECKED, torch.jit.TracerWarning)
                yield
        finally:
            _watching.reset(token)
            sites = watcher.finish()
        self.extend(Condition(_READ, *site[0]) for site in sites)


_watching: ContextVar[Conditions] = ContextVar("conditions")


def require_here(holds: torch._C.Value) -> None:
    """Adds a condition for the line of the model that is running."""
    _watching.get().require(holds, Condition(_READ, *users_line(sys._getframe())))


def users_line(frame: types.FrameType) -> tuple[str, int]:
    """The innermost line outside torch and Braid that led to the frame."""
    caller = _outside(frame, (TORCH_FOLDER, BRAID_FOLDER))
    if caller.f_code.co_name == "_run_traced":  # the model is all torch's own code
        caller = _outside(frame, (BRAID_FOLDER,))
    return caller.f_code.co_filename, caller.f_lineno


def _outside(frame: types.FrameType, folders: tuple[str, ...]) -> types.FrameType:
    """The innermost frame that is in none of the folders, or the one that started the trace."""
    while frame.f_back and frame.f_code.co_filename.startswith(folders):
        if frame.f_code.co_name == "_run_traced":
            break
        frame = frame.f_back
    return frame


def _running_instruction() -> tuple[tuple[str, int], int, int] | None:
    frame = _outside(sys._getframe(1), (BRAID_FOLDER,))
    if frame.f_code.co_filename == _PRINTING:
        return None
    return users_line(frame), id(frame), frame.f_lasti

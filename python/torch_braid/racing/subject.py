"""What is raced."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch_braid import torchscript


@dataclass(frozen=True)
class OnnxFile:
    """The user's own conversion of the model."""

    path: Path
    input_names: Sequence[str]  # as the model has them


@dataclass
class Subject:
    """Whatever is found in `directory` is reused, so the model is made lazily."""

    make_model: Callable[[], Any]
    inputs: tuple[Any, ...]
    directory: Path
    trains: bool = False  # the model returns a loss, and a call is one step of an optimiser
    options: dict[str, Any] = field(default_factory=dict)  # Braid's
    # If later calls bring other sizes: for each input, the name of each axis that varies.
    dynamic_axes: Sequence[Mapping[int, str]] = ()
    draws: bool = False  # random numbers, in training
    # Rounding decides which side of a ReLU or a maximum an element is on, so gradients jump.
    has_kinks: bool = False
    onnx: OnnxFile | None = None  # if set, the peers that read ONNX run it, and convert nothing

    @functools.cached_property
    def model(self) -> Any:
        return self.make_model()

    @property
    def traced_path(self) -> Path:
        return self.directory / "traced.pt"

    def source(self) -> Any:
        """A kept trace of the model, or else the model."""
        return torchscript.load(self.traced_path) if self.traced_path.exists() else self.model

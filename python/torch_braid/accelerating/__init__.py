"""`accelerate` and `restore`. docs/accelerate.md describes how the files here fit together."""

from collections.abc import Iterable
from typing import Any, TypeVar

from torch import nn
from typing_extensions import Unpack

from torch_braid import precision
from torch_braid._native import _C
from torch_braid.accelerating.unit import Unit
from torch_braid.options import Options, settings_from
from torch_braid.tracing.saved_tensors import SavedTensors
from torch_braid.tracing.snapshot import Snapshot

Model = TypeVar("Model", bound=nn.Module)


def accelerate(
    model: Model, *, calibration: Iterable[Any] | None = None, **options: Unpack[Options]
) -> Model:
    """Speeds up a module in place, and returns it. It stays the same model in every other way.

    Each new kind of call is captured when it first arrives. A call that needs gradients, and code
    that cannot be captured, run as before. A second `accelerate` forgets what was captured.
    """
    _require_module(model, "accelerate")
    settings = settings_from(options)
    examples = precision.calibration_examples(model, calibration, settings)
    if settings.precision:
        settings.quantizer = _C.Quantizer()
        precision.add_names(
            settings.quantizer,
            [*model.named_parameters(remove_duplicate=False), *model.named_buffers()],
        )
        settings.quantizer.check_patterns(settings.keep_float32)
    restore(model)
    if examples:
        _calibrate(model, examples, settings)
    Unit.install(model, settings)
    return model


def _calibrate(model: nn.Module, examples: list[precision.Example], settings: _C.Settings) -> None:
    observing = _C.Settings(settings)
    observing.only, observing.strict = set(), False
    assert settings.quantizer is not None
    settings.quantizer.task = _C.Quantizer.Task.OBSERVE_RANGES
    state = Snapshot().add(model)
    saved = SavedTensors(t for t in state.tensors if type(t) is not nn.Parameter)
    Unit.install(model, observing)
    try:
        precision.run_examples(model, examples)
    finally:
        restore(model)
        state.restore()
        saved.restore()
    settings.quantizer.finish_calibration()


def restore(model: Model) -> Model:
    """Undoes `accelerate`, frees the packed weights, and returns the model."""
    _require_module(model, "restore")
    for module in model.modules():
        if unit := Unit.of(module):
            unit.uninstall()
    return model


def _require_module(model: object, function: str) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"{function} takes an nn.Module, not a {type(model).__name__}; for a function or an "
            "exported program, use torch_braid.compile"
        )

"""`accelerate` and `restore`. docs/accelerate.md describes how the files here fit together."""

from typing import TypeVar

from torch import nn
from typing_extensions import Unpack

from torch_braid.accelerating.unit import Unit
from torch_braid.options import Options, settings_from

Model = TypeVar("Model", bound=nn.Module)


def accelerate(model: Model, **options: Unpack[Options]) -> Model:
    """Speeds up a module in place, and returns it. It stays the same model in every other way.

    Each new kind of call is captured when it first arrives. A call that needs gradients, and code
    that cannot be captured, run as before. A second `accelerate` forgets what was captured.
    """
    _require_module(model, "accelerate")
    settings_from(options)
    restore(model)
    Unit.install(model, options)
    return model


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

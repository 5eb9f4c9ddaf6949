"""Fusing ahead of time: `fuse_` and `compile`."""

from collections.abc import Iterable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from typing_extensions import Unpack

from torch_braid import precision, shortcut, torchscript
from torch_braid._native import _C
from torch_braid.options import Options, settings_from
from torch_braid.tracing import absent_arguments, private_script_module

Target = TypeVar("Target")

# What each live function or module was fused with, so that `explain` can give exact reasons.
fused_with: WeakKeyDictionary[Any, _C.Settings] = WeakKeyDictionary()


def fuse_(target: Target, **options: Unpack[Options]) -> Target:
    """Forms groups in place in a graph, a script function or a script module, and returns it.

    Later calls of a function, or of any method of a module, run the kernels. A module keeps its
    parameters, and sees changes to them. Other instances of its class are unaffected.
    """
    settings = settings_from(options)
    if isinstance(target, torchscript.Graph):
        _C.fuse_graph(target, settings)
    elif isinstance(target, torchscript.ScriptFunction):
        _C.fuse_function(target, settings)
        shortcut.install(target)
    elif isinstance(target, torchscript.ScriptModule):
        _C.fuse_module(target._c, settings)
        torchscript.refresh(target)
        shortcut.install(target)
    else:
        raise TypeError(
            f"fuse_ takes a Graph, a ScriptFunction or a ScriptModule, not a "
            f"{type(target).__name__}; torch_braid.compile takes models that are not TorchScript"
        )
    fused_with[target] = settings
    return target


def compile(
    model: Any,
    example_inputs: Any = (),
    *,
    calibration: Iterable[Any] | None = None,
    **options: Unpack[Options],
) -> torchscript.ScriptModule:
    """A frozen, fused and saveable copy of a module or function.

    A model that is not TorchScript is traced, in its present mode, on `example_inputs`: a tensor, a
    tuple or list of arguments, or a dict of keyword arguments. Neither it nor they are changed.
    Kernels are compiled at the first call with each new kind of input.

    `calibration` holds more examples, from which an integer `precision` takes its scales.
    """
    return compile_with(model, example_inputs, settings_from(options), calibration)


def compile_with(
    model: Any, example_inputs: Any, settings: _C.Settings, calibration: Any = None
) -> torchscript.ScriptModule:
    examples = precision.calibration_examples(model, calibration, settings)
    module = private_script_module(model, example_inputs)
    settings.absent_arguments = absent_arguments(model, example_inputs)
    own = _C.Settings(settings)  # its quantizer holds the floats, so it must not be kept
    if own.precision and isinstance(model, torch.export.ExportedProgram):
        own.quantizer = own.quantizer or _C.Quantizer()
        precision.add_names(own.quantizer, precision.exported_names(model, module))

    def calibrate(observed: torch._C.ScriptModule) -> None:
        precision.run_examples(torchscript.wrap(observed), examples)

    compiled = torchscript.wrap(_C.compile_module(module, own, calibrate if examples else None))
    shortcut.install(compiled, owns_tensors=True)
    fused_with[compiled] = settings
    return compiled

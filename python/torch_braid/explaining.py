"""Seeing what was fused: `explain` and `unfused_nodes`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, overload

import torch
from typing_extensions import Unpack

from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.accelerating.report import explain_calls
from torch_braid.accelerating.unit import Unit
from torch_braid.compiling import compile, compile_with, fused_with
from torch_braid.options import Options, settings_from
from torch_braid.report import Report
from torch_braid.reporting.recorded import fastest_of_several, report_from
from torch_braid.tracing import copy_tensors, split_examples

Names = str | Iterable[str]


def explain(
    model: Any,
    example_inputs: Any = (),
    *,
    calibration: Iterable[Any] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Runs a model on copies of the examples, and reports where its time goes, and why.

    A model that is fused or accelerated already is reported as it is, unless options are given. Any
    other goes through `compile`. The model's state and the random generator are left as they were.
    With a `precision`, the report has each layer's error on the examples.
    """
    as_it_is = not options and calibration is None
    errors: dict[str, float] = {}
    arguments, keywords = split_examples(model, example_inputs)
    with torch.random.fork_rng(devices=[]):
        if as_it_is and isinstance(model, torch.nn.Module) and Unit.of(model):
            return explain_calls(model, arguments, keywords)
        if not as_it_is or not _is_fused(model):
            if isinstance(calibration, Iterator):
                calibration = list(calibration)
            if options.get("precision"):
                errors = _errors_of_layers(model, example_inputs, calibration, options)
            model = compile(model, example_inputs, calibration=calibration, **options)

        def prepare() -> Any:
            callee = (
                model if isinstance(model, torchscript.ScriptFunction) else with_own_state(model)
            )
            args, kwargs = copy_tensors((arguments, keywords))
            return lambda: callee(*args, **kwargs)

        prepare()()  # compiles the kernels, so that the recorded calls are warm ones
        return report_from(model, fastest_of_several(lambda: _C.record(prepare())), errors)


@torch.no_grad()
def _errors_of_layers(
    model: Any, example_inputs: Any, calibration: Any, options: Options
) -> dict[str, float]:
    settings = settings_from({**options, "strict": False})
    settings.warns_if_idle = False
    settings.quantizer = _C.Quantizer()
    settings.quantizer.task = _C.Quantizer.Task.OBSERVE_ERRORS
    arguments, keywords = copy_tensors(split_examples(model, example_inputs))
    compile_with(model, example_inputs, settings, calibration)(*arguments, **keywords)
    return settings.quantizer.take_errors()


def report_on(fused: Any, run: Callable[[], object], errors: Mapping[str, float]) -> Report:
    """Reports on a fused function, method or module, as `run` calls it."""
    return report_from(fused, _C.record(run), errors)


def _is_fused(model: Any) -> bool:
    is_script = isinstance(model, torchscript.ScriptModule | torchscript.ScriptFunction)
    return is_script and (model in fused_with or _C.has_groups(model.graph))


def with_own_state(module: torchscript.ScriptModule) -> torchscript.ScriptModule:
    """A copy with attributes of its own, which runs the same methods and kernels."""
    return torchscript.wrap(_C.private_copy(module._c))


@overload
def unfused_nodes(
    graph: torch._C.Graph, input_names: Names, output_names: Names, as_module: Literal[False] = ...
) -> list[torch._C.Node]: ...


@overload
def unfused_nodes(
    graph: torch._C.Graph, input_names: Names, output_names: Names, as_module: Literal[True]
) -> torchscript.ScriptModule: ...


def unfused_nodes(
    graph: torch._C.Graph, input_names: Names, output_names: Names, as_module: bool = False
) -> list[torch._C.Node] | torchscript.ScriptModule:
    """The nodes that lead from the named inputs to the named outputs, in order.

    With `as_module`, a module that runs them. Constants and frozen weights are embedded, and any
    other value that they need is an input after the named ones. Several outputs come as a tuple.
    """
    if not isinstance(graph, torchscript.Graph):
        raise TypeError(
            f"graph must be a Graph, such as Report.graph, not a {type(graph).__name__}"
        )
    inputs, outputs = _names(input_names), _names(output_names)
    if as_module:
        return torchscript.wrap(_C.module_between(graph, inputs, outputs))
    every_node = list(torchscript.all_nodes(graph))
    return [every_node[place] for place in _C.nodes_between(graph, inputs, outputs)]


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]

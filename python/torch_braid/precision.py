"""What `precision=` needs from Python: names for the weights, and calls on the calibration."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torch_braid._native import _C
from torch_braid.formatting import summarize_error
from torch_braid.progress import with_progress
from torch_braid.report import Layer
from torch_braid.torchscript import all_nodes
from torch_braid.tracing import copy_tensors, split_examples

Example = tuple[tuple[Any, ...], dict[str, Any]]


def calibration_examples(model: Any, calibration: Any, settings: _C.Settings) -> list[Example]:
    """The arguments and keywords of each example. Raises TypeError or ValueError for a bad one."""
    if calibration is None:
        return []
    if settings.precision not in ("int8", "int4"):
        raise ValueError("calibration needs a precision of 'int8' or 'int4'")
    is_one = isinstance(calibration, torch.Tensor | Mapping | str | bytes)
    if is_one or not isinstance(calibration, Iterable):
        raise TypeError(
            "calibration must be an iterable of examples, such as [x1, x2], but is a "
            f"{type(calibration).__name__}"
        )
    examples = [_checked(model, example, number) for number, example in enumerate(calibration)]
    if not examples:
        raise ValueError("calibration has no examples")
    return examples


def _checked(model: Any, example: Any, number: int) -> Example:
    try:
        split = split_examples(model, example)
    except TypeError as error:
        raise TypeError(str(error).replace("example_inputs", f"calibration[{number}]")) from None
    # An infinity may be a mask's. It is an error only if it reaches a layer.
    if any(isinstance(x, torch.Tensor) and x.isnan().any() for x in tree_leaves(split)):
        raise ValueError(f"calibration[{number}] is not finite: it holds a NaN")
    return split


@torch.no_grad()
def run_examples(callee: Any, examples: list[Example]) -> None:
    with torch.random.fork_rng(devices=[]):
        for number, example in enumerate(with_progress(examples, "calibrating", len(examples))):
            arguments, keywords = copy_tensors(example)
            try:
                callee(*arguments, **keywords)
            except Exception as error:
                raise ValueError(
                    f"the model rejects calibration[{number}]: {summarize_error(error)}"
                ) from error


def add_names(quantizer: _C.Quantizer, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
    for name, weight in weights:
        quantizer.add_name(weight, name)


def is_quantized(fused: Any) -> bool:
    """Whether a compiled model holds weights or activations in fewer bits."""
    graph, *_ = _C.explain(fused.graph, _C.Settings(), _C.Recording())
    return any(node.kind().startswith("braid::dequantize") for node in all_nodes(graph))


def layers_of(graph: torch._C.Graph, errors: Mapping[str, float]) -> list[Layer]:
    """Each weight once, however often the graph uses it."""
    layers = (
        Layer(name.removesuffix(".weight") or f"layer {place}", weights, inputs, errors.get(name))
        for place, (name, weights, inputs) in enumerate(_C.layer_formats(graph))
    )
    return list({layer.name: layer for layer in layers}.values())


def exported_names(
    program: torch.export.ExportedProgram, module: Any
) -> Iterable[tuple[str, torch.Tensor]]:
    """The module's tensors under the names that they had before the export."""
    specs = program.graph_signature.input_specs
    return [
        (spec.target, module.getattr(spec.arg.name))
        for spec in specs
        if spec.target and module.hasattr(spec.arg.name)
    ]

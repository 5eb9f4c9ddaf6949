"""`braid verify`: compares with the unfused model, and traces a mismatch to its first kernel."""

import argparse
import functools
import itertools
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import torch_braid
from torch_braid import torchscript
from torch_braid.cli.accuracy import report_loss
from torch_braid.cli.comparison import differences, run_afresh
from torch_braid.cli.models import Model
from torch_braid.cli.output import replacing
from torch_braid.explaining import with_own_state
from torch_braid.options import FIELDS
from torch_braid.precision import is_quantized
from torch_braid.progress import ProgressBar, with_progress
from torch_braid.report import Kernel, Report

_COUNTS = "Kernel launches: {kernel_launches}, ops that fell back: {fallback_ops}."


@dataclass(frozen=True)
class Reproducer:
    finding: str
    module: torchscript.ScriptModule
    inputs: tuple[Any, ...]


def _mismatches(model: Model, inputs: tuple[Any, ...], fusion: dict[str, Any]) -> list[str]:
    fused = torch_braid.compile(model.source, inputs, **fusion)
    return list(differences(fused, model.make_unfused, inputs))


class _Slicer:
    """Cuts modules out of the graph before fusion, with the values that they get in the model."""

    def __init__(self, report: Report, module: Any, inputs: tuple[Any, ...]) -> None:
        self._graph = report.graph
        self._module = module
        defaults = [a.default_value for a in module.forward.schema.arguments[1 + len(inputs) :]]
        self._inputs = (*inputs, *defaults)
        self._input_names = [value.debugName() for value in report.graph.inputs()]

    def alone(self, kernel: Kernel) -> Reproducer:
        finding = f"The first wrong kernel is {kernel.name}, which writes {_names(kernel.outputs)}."
        return self._between(kernel.inputs, kernel.outputs, finding)

    def with_all_before(self, kernel: Kernel) -> Reproducer:
        finding = (
            f"Each kernel is right by itself. Together they first go wrong at {kernel.name}, "
            f"which writes {_names(kernel.outputs)}."
        )
        return self._between(self._input_names[1:], kernel.outputs, finding)

    def _between(self, inputs: list[str], outputs: list[str], finding: str) -> Reproducer:
        piece = torch_braid.unfused_nodes(self._graph, inputs, outputs, as_module=True)
        further = [value.debugName() for value in piece.graph.inputs()][1 + len(inputs) :]
        return Reproducer(finding, piece, self._values_of(inputs + further))

    def _values_of(self, names: list[str]) -> tuple[Any, ...]:
        if not names:
            return ()
        start = torch_braid.unfused_nodes(self._graph, self._input_names, names, as_module=True)
        state = with_own_state(self._module)
        values, _ = run_afresh(functools.partial(start, state), self._inputs)
        return values if len(names) > 1 else (values,)


def _names(values: list[str]) -> str:
    return ", ".join(f"%{name}" for name in values)


def _wrong_pieces(model: Model, inputs: tuple[Any, ...], fusion: Any) -> Iterator[Reproducer]:
    compiled = torch_braid.compile(model.source, inputs, **fusion)
    report = torch_braid.explain(compiled, inputs)
    slicer = _Slicer(report, compiled, inputs)
    # The other options count the whole model's nodes, so they mean nothing for a piece.
    kept = {name: value for name, value in fusion.items() if FIELDS[name].outlives_partitioning}
    cuts = list(itertools.product((slicer.alone, slicer.with_all_before), report.kernels))
    for cut, kernel in with_progress(cuts, "looking for the wrong kernel", len(cuts)):
        try:
            piece = cut(kernel)
            if _mismatches(Model(piece.module, []), piece.inputs, kept):
                yield piece
        except (RuntimeError, ValueError, torch.jit.Error):
            continue  # it reads a value that lives inside control flow


def _find_reproducer(model: Model, inputs: tuple[Any, ...], fusion: Any) -> Reproducer:
    try:
        return next(_wrong_pieces(model, inputs, fusion))
    except (StopIteration, RuntimeError, torch.jit.Error):
        whole = torch_braid.compile(model.source, inputs, only=())
        return Reproducer("No smaller part of the model goes wrong.", whole, inputs)


def _unused_path() -> Path:
    paths = (Path(f"braid-reproducer-{number}.pt") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _save(reproducer: Reproducer, options: argparse.Namespace) -> None:
    path = options.reproducer or _unused_path()
    inputs_path = path.with_suffix(".inputs.pt")
    with replacing(path) as module_file, replacing(inputs_path) as inputs_file:
        torchscript.save(reproducer.module, module_file)
        torch.save(reproducer.inputs, inputs_file)
    command = ["braid", "verify", str(path), str(inputs_path)]
    command += [f"--import={name}" for name in options.imports]
    command += [f"--load-library={library}" for library in options.libraries]
    print(f"To reproduce it: {shlex.join(command)}")


def verify(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    with ProgressBar("compiling the model"):
        fused = torch_braid.compile(model.source, inputs, **options.fusion)
    if is_quantized(fused):
        layers = torch_braid.explain(model.source, inputs, **options.fusion).layers
        print(f"Against {'float32' if 'precision' in options.fusion else 'the unfused model'}:")
        torch_braid.reset_stats()
        is_sound = report_loss(model, fused, layers, inputs)
        print(_COUNTS.format(**torch_braid.stats()))
        return 0 if is_sound else 1
    torch_braid.reset_stats()
    mismatches = list(differences(fused, model.make_unfused, inputs))
    if not mismatches:
        print(f"Braid matches the unfused model. {_COUNTS.format(**torch_braid.stats())}")
        return 0
    print("Braid differs from the unfused model:", *mismatches, sep="\n  ")
    reproducer = _find_reproducer(model, inputs, options.fusion)
    print(reproducer.finding)
    _save(reproducer, options)
    return 1

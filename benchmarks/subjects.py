"""Chooses workloads, and makes them ready to race."""

import gc
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.suites import SUITES
from benchmarks.workload import Suite, Workload
from torch_braid import torchscript
from torch_braid.racing.subject import Subject

# Imports and compiler probes would otherwise count against the first workload.
WARM_UP = Workload("warm_up", torch.nn.Softsign, lambda: (torch.randn(99),))


def select_suites(pattern: str) -> list[Suite]:
    """The suites, cut down to the workloads whose `suite/name` the regular expression finds."""
    suites = [
        replace(s, workloads=[w for w in s.workloads if re.search(pattern, f"{s.name}/{w.name}")])
        for s in SUITES
    ]
    if not any(suite.workloads for suite in suites):
        sys.exit(f"No workload matches {pattern!r}; the suites are {[s.name for s in SUITES]}.")
    return [suite for suite in suites if suite.workloads]


def find_workload(name: str) -> Workload:
    """By its full name, which is `suite/name`."""
    known = {f"{suite.name}/{w.name}": w for suite in SUITES for w in suite.workloads}
    return WARM_UP if name == WARM_UP.name else known[name]


def _seeded(make: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    return make()


def make_subject(workload: Workload, directory: Path) -> Subject:
    def make_model() -> Any:
        model = _seeded(workload.make_model)
        return model.train(workload.trains) if isinstance(model, torch.nn.Module) else model

    directory.mkdir(parents=True, exist_ok=True)
    inputs = _seeded(workload.make_inputs)
    axes = workload.traffic.dynamic_axes if workload.traffic else ()
    return Subject(
        make_model,
        inputs,
        directory,
        workload.trains,
        dynamic_axes=axes,
        draws=workload.draws,
        has_kinks=workload.has_kinks,
    )


def make_source(subject: Subject) -> None:
    """Makes the model now if Braid will need it, so that its first result does not count that."""
    if not subject.traced_path.exists():
        _ = subject.model


@torch.no_grad()
def keep_trace(subject: Subject) -> None:
    if subject.trains or subject.traced_path.exists():
        return
    if isinstance(subject.model, torch.nn.Module):
        traced = torchscript.trace(subject.model, subject.inputs, check_trace=False)
        torchscript.save(traced, subject.traced_path)


def forget_compiled_code() -> None:
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()
        gc.collect()

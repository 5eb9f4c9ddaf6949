"""Runs the chosen workloads."""

import argparse
import gc
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks import tables
from benchmarks.machine import Machine, cpu_name
from benchmarks.reference import load_reference
from benchmarks.results import Results, SuiteResult, WorkloadResult
from benchmarks.suites import SUITES
from benchmarks.workload import Suite, Workload
from torch_braid.racing.contestants import Subject, installed_peers
from torch_braid.racing.race import Entry, enter, race
from torch_braid.racing.timing import QUICK, THOROUGH


def select_suites(pattern: str) -> list[Suite]:
    """The suites, cut down to the workloads whose `suite/name` the regular expression finds."""
    suites = [
        replace(s, workloads=[w for w in s.workloads if re.search(pattern, f"{s.name}/{w.name}")])
        for s in SUITES
    ]
    if not any(suite.workloads for suite in suites):
        sys.exit(f"No workload matches {pattern!r}; the suites are {[s.name for s in SUITES]}.")
    return [suite for suite in suites if suite.workloads]


def _seeded(make: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    return make()


def make_subject(workload: Workload, directory: Path) -> Subject:
    def make_model() -> Any:
        model = _seeded(workload.make_model)
        return model.train(workload.trains) if isinstance(model, torch.nn.Module) else model

    directory.mkdir(parents=True, exist_ok=True)
    return Subject(make_model, _seeded(workload.make_inputs), directory, workload.trains)


@torch.no_grad()
def keep_trace(subject: Subject) -> None:
    if subject.trains or subject.traced_path.exists():
        return
    if isinstance(subject.model, torch.nn.Module):
        torch.jit.trace(subject.model, subject.inputs, check_trace=False).save(subject.traced_path)


def _keep_first_times(entries: dict[str, Entry], path: Path) -> None:
    """Only a peer's first preparation in a directory is cold, so that is the one to report."""
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for name, entry in entries.items():
        if name != "braid" and entry.calls:
            seconds = recorded.setdefault(name, entry.score.first_result_seconds)
            entry.score.first_result_seconds = seconds
    path.write_text(json.dumps(recorded))


class Runner:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        torch.set_num_threads(options.threads or torch.get_num_threads())
        self.options = options
        self.scratch = scratch
        self.suites = select_suites(options.only)
        self.peers = installed_peers() if options.peers is None else options.peers

    def prepare(self) -> None:
        for suite in self.suites:
            for workload in suite.workloads:
                for name, entry in self._enter(self._subject(suite, workload), self.peers).items():
                    if entry.score.note:
                        print(f"  {name}: {entry.score.note}", file=sys.stderr)

    def run(self) -> Results:
        machine = Machine(torch.get_num_threads(), self.scratch, cap_at_avx2=self.options.avx2)
        results = Results(self._describe(machine))
        earlier = Results.load(self.options.against) if self.options.against else Results({})
        if not self.options.cache:
            self._pay_one_time_costs()
        for suite in self.suites:
            outcome = SuiteResult(suite.name, suite.mean_target, suite.floor_target)
            results.suites.append(outcome)
            for workload in suite.workloads:
                result = self._race(suite, workload, machine, results.machine["gflops"])
                result.scores = earlier.find_scores(suite.name, workload.name) | result.scores
                outcome.workloads.append(result)
                results.note_peak(machine.flops() / 1e9)
                results.save(self.options.json)
            print(f"\n{tables.format_suite(outcome)}")
        print(f"\n{tables.describe_machine(results.machine)}")
        return results

    def _describe(self, machine: Machine) -> dict[str, Any]:
        return {
            "cpu": cpu_name(),
            "instruction_set": torch.backends.cpu.get_cpu_capability(),
            "threads": machine.threads,
            "torch": torch.__version__,
            "gflops": machine.flops() / 1e9,
            "memory_gb_per_second": machine.memory_bandwidth / 1e9,
        }

    def _pay_one_time_costs(self) -> None:
        """Imports and compiler probes would otherwise count against the first workload."""
        workload = Workload("warm_up", torch.nn.Softsign, lambda: (torch.randn(99),))
        self._enter(make_subject(workload, self.scratch / workload.name), ["braid", *self.peers])

    def _subject(self, suite: Suite, workload: Workload) -> Subject:
        print(f"{suite.name}/{workload.name}", file=sys.stderr)
        root = self.options.cache or self.scratch
        subject = make_subject(workload, root / suite.name / workload.name)
        if self.options.cache:
            keep_trace(subject)
        return subject

    def _enter(self, subject: Subject, names: list[str]) -> dict[str, Entry]:
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()
            gc.collect()
        expected = load_reference(subject).outputs
        entries = {name: enter(name, subject, expected) for name in names}
        _keep_first_times(entries, subject.directory / "first_result.json")
        return entries

    def _race(
        self, suite: Suite, workload: Workload, machine: Machine, gflops: float
    ) -> WorkloadResult:
        subject = self._subject(suite, workload)
        entries = self._enter(subject, ["braid", *self.peers])
        scores = race(entries, QUICK if self.options.quick else THOROUGH)
        reference = load_reference(subject)
        traffic_seconds = reference.footprint / machine.bandwidth(reference.footprint)
        return WorkloadResult(
            workload.name, scores, reference.flops / gflops / 1e9, traffic_seconds
        )

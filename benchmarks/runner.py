"""Runs the chosen workloads."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks import generating, quantizing, subjects, tables
from benchmarks.baseline import Baseline
from benchmarks.comparison import BASELINE
from benchmarks.machine import Machine, cpu_name
from benchmarks.reference import expected_outputs, least_work
from benchmarks.results import Results, SuiteResult, WorkloadResult
from benchmarks.serving import race_traffic
from benchmarks.workload import Workload
from torch_braid.racing.contestants import CONTESTANTS, installed_peers
from torch_braid.racing.race import Entry, enter, race
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import QUICK, THOROUGH, Effort, wait_for_idle_threads

# Two builds differ by a few per cent, and many short rounds resolve that better than a few long
# ones. Of 15 rounds, the interval for the median can leave out the three worst on each side.
_BETWEEN_BUILDS = Effort(rounds=15, round_seconds=0.04)
_GENERATING = Effort(rounds=5, round_seconds=0)  # a round is one whole answer
_REQUESTS, _FEW_REQUESTS = 256, 32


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
        self.suites = subjects.select_suites(options.only)
        # A llama.cpp that was built for AMX uses it without asking.
        installed = installed_peers() + ([] if options.no_amx else generating.installed_peers())
        self.peers = installed if options.peers is None else options.peers
        self.baseline = Baseline(options.baseline) if options.baseline else None
        self.races_only_builds = self.baseline is not None and not self.peers
        effort = _BETWEEN_BUILDS if self.races_only_builds else THOROUGH
        self.effort = QUICK if options.quick else effort
        self.requests = options.requests or (
            _REQUESTS if self.effort is THOROUGH else _FEW_REQUESTS
        )

    def close(self) -> None:
        if self.baseline:
            self.baseline.close()

    def prepare(self) -> None:
        for suite in self.suites:
            for workload in suite.workloads:
                if workload.generates or workload.quantizes:
                    continue
                subject = self._subject(f"{suite.name}/{workload.name}")
                for name, entry in self._enter(subject, self.peers).items():
                    if entry.score.note:
                        print(f"  {name}: {entry.score.note}", file=sys.stderr)

    def run(self) -> Results:
        machine = Machine(torch.get_num_threads())
        results = Results(self._describe(machine))
        earlier = Results.load(self.options.against) if self.options.against else Results({})
        if not self.options.cache:
            self._enter(self._subject(subjects.WARM_UP.name), ["braid", *self.peers])
        for suite in self.suites:
            outcome = SuiteResult(suite.name, suite.mean_target, suite.floor_target)
            results.suites.append(outcome)
            for workload in suite.workloads:
                subject = self._subject(f"{suite.name}/{workload.name}")
                result = self._race(workload, subject)
                result.scores = earlier.find_scores(suite.name, workload.name) | result.scores
                outcome.workloads.append(result)
                if not (workload.traffic or workload.is_lowered or self.races_only_builds):
                    task = workload.generates
                    work = task.least_work(subject.model) if task else least_work(subject)
                    result.arithmetic_seconds = work.flops / results.machine["gflops"] / 1e9
                    result.traffic_seconds = work.footprint / machine.bandwidth(work.footprint)
                    results.note_peak(machine.flops() / 1e9)
                results.save(self.options.json)
            print(f"\n{tables.format_suite(outcome)}", flush=True)
        print(f"\n{tables.describe_machine(results.machine)}")
        if self.baseline:
            print(tables.baseline_verdict(results.suites))
        return results

    def _describe(self, machine: Machine) -> dict[str, Any]:
        return {
            "cpu": cpu_name(),
            "instruction_set": torch.backends.cpu.get_cpu_capability(),
            "amx": torch.cpu._init_amx(),
            "threads": machine.threads,
            "torch": torch.__version__,
            "gflops": machine.flops() / 1e9,
            "memory_gb_per_second": machine.memory_bandwidth / 1e9,
        }

    def _subject(self, name: str) -> Subject:
        print(name, file=sys.stderr)
        directory = ((self.options.cache or self.scratch) / name).absolute()
        subjects.forget_compiled_code()
        workload = subjects.find_workload(name)
        subject = subjects.make_subject(workload, directory)
        if workload.generates or workload.quantizes:
            return subject
        if self.options.cache:
            subjects.keep_trace(subject)
        if self.baseline:
            self.baseline.start_making(name, directory)
        subjects.make_source(subject)
        if self.baseline:
            self.baseline.finish_making()
        return subject

    def _enter(self, subject: Subject, names: list[str]) -> dict[str, Entry]:
        expected = expected_outputs(subject)
        entries = {name: enter(name, subject, expected) for name in names if name in CONTESTANTS}
        _keep_first_times(entries, subject.directory / "first_result.json")
        if self.baseline:
            wait_for_idle_threads()
            entries[BASELINE] = self.baseline.enter(expected)
        return entries

    def _race(self, workload: Workload, subject: Subject) -> WorkloadResult:
        if workload.generates:
            entries = generating.enter_all(
                subject.model, workload.generates, self.peers, subject.directory
            )
            return WorkloadResult(workload.name, race(entries, _GENERATING))
        if workload.quantizes:
            entries = quantizing.enter_all(subject, workload.quantizes, self.peers)
            return WorkloadResult(workload.name, race(entries, self.effort))
        entries = self._enter(subject, ["braid", *self.peers])
        if not workload.traffic:
            return WorkloadResult(workload.name, race(entries, self.effort))
        latencies = race_traffic(entries, subject, workload.traffic, self.requests)
        scores = {name: entry.score for name, entry in entries.items()}
        return WorkloadResult(workload.name, scores, latencies=latencies)

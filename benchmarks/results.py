"""A run's results, and their form as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.comparison import BASELINE, Comparison, compare
from benchmarks.serving import Latency
from torch_braid.racing.race import Score, speedup


def save_json(path: Path, document: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n")


@dataclass
class WorkloadResult:
    name: str
    scores: dict[str, Score]
    arithmetic_seconds: float = 0  # its FLOPs at the FMA peak
    traffic_seconds: float = 0  # its footprint at the bandwidth measured for that footprint
    latencies: dict[str, Latency] = field(default_factory=dict)  # if its sizes change

    @property
    def speedup(self) -> float | None:
        return speedup({name: score for name, score in self.scores.items() if name != BASELINE})

    @property
    def against_baseline(self) -> Comparison | None:
        return compare(self.scores["braid"].rounds, self.scores.get(BASELINE, Score()).rounds)

    @property
    def bound(self) -> str:
        return "FMA" if self.arithmetic_seconds > self.traffic_seconds else "bandwidth"

    @property
    def share_of_bound(self) -> float | None:
        seconds = self.scores["braid"].seconds
        least = max(self.arithmetic_seconds, self.traffic_seconds)
        return least / seconds if seconds and least else None


@dataclass
class SuiteResult:
    name: str
    mean_target: float | None
    floor_target: float | None
    workloads: list[WorkloadResult] = field(default_factory=list)

    @property
    def speedups(self) -> dict[str, float]:
        return {workload.name: ratio for workload in self.workloads if (ratio := workload.speedup)}

    @property
    def geometric_mean(self) -> float | None:
        return statistics.geometric_mean(self.speedups.values()) if self.speedups else None


@dataclass
class Results:
    machine: dict[str, Any]
    suites: list[SuiteResult] = field(default_factory=list)

    def find_scores(self, suite_name: str, workload_name: str) -> dict[str, Score]:
        """Without the baseline's, whose rounds pair only with those of their own run."""
        workloads = (
            w for suite in self.suites if suite.name == suite_name for w in suite.workloads
        )
        scores = next((w.scores for w in workloads if w.name == workload_name), {})
        return {name: score for name, score in scores.items() if name != BASELINE}

    def note_peak(self, gflops: float) -> None:
        """Every workload's bound rests on the best FMA peak of the whole run."""
        if gflops > self.machine["gflops"]:
            for workload in (workload for suite in self.suites for workload in suite.workloads):
                workload.arithmetic_seconds *= self.machine["gflops"] / gflops
            self.machine["gflops"] = gflops

    def save(self, path: Path) -> None:
        document = asdict(self)
        for suite, suite_fields in zip(self.suites, document["suites"], strict=True):
            suite_fields["geometric_mean"] = suite.geometric_mean
            for workload, fields in zip(suite.workloads, suite_fields["workloads"], strict=True):
                fields.update(speedup=workload.speedup, share_of_bound=workload.share_of_bound)
        save_json(path, document)

    @classmethod
    def load(cls, path: Path) -> "Results":
        def workload(fields: dict[str, Any]) -> WorkloadResult:
            scores = {name: Score(**score) for name, score in fields["scores"].items()}
            bounds = fields["arithmetic_seconds"], fields["traffic_seconds"]
            latencies = {name: Latency(**x) for name, x in fields.get("latencies", {}).items()}
            return WorkloadResult(fields["name"], scores, *bounds, latencies)

        def suite(fields: dict[str, Any]) -> SuiteResult:
            targets = fields["mean_target"], fields["floor_target"]
            return SuiteResult(fields["name"], *targets, list(map(workload, fields["workloads"])))

        document = json.loads(path.read_text())
        return cls(document["machine"], list(map(suite, document["suites"])))

"""Results as rows of text."""

import re
from typing import Any

from benchmarks.results import SuiteResult, WorkloadResult
from torch_braid.formatting import format_seconds, format_table
from torch_braid.racing.contestants import CONTESTANTS
from torch_braid.racing.race import Score

_FOLDERS = re.compile(r"(?<!\S)/\S+/")


def describe_machine(machine: dict[str, Any]) -> str:
    return (
        "{cpu}, {instruction_set}, threads: {threads}, torch {torch}. Measured FMA peak "
        "{gflops:.0f} GFLOP/s, memory bandwidth {memory_gb_per_second:.0f} GB/s."
    ).format(**machine)


def timed_contestants(*suites: SuiteResult) -> list[str]:
    workloads = (workload for suite in suites for workload in suite.workloads)
    timed = {name for w in workloads for name, score in w.scores.items() if score.seconds}
    return [name for name in CONTESTANTS if name in timed]


def _scores(workload: WorkloadResult, names: list[str]) -> list[Score]:
    return [workload.scores.get(name, Score()) for name in names]


def call_time_rows(suite: SuiteResult) -> list[list[str]]:
    names = timed_contestants(suite)
    rows = [["time a call", *names, "vs best peer", "share of bound"]]
    for workload in suite.workloads:
        times = [format_seconds(score.seconds) for score in _scores(workload, names)]
        ratio = f"{workload.speedup:.2f}x" if workload.speedup else "-"
        share = (
            f"{workload.share_of_bound:.0%} {workload.bound}" if workload.share_of_bound else "-"
        )
        rows.append([workload.name, *times, ratio, share])
    return rows


def first_result_rows(suite: SuiteResult) -> list[list[str]]:
    names = timed_contestants(suite)
    return [["first result", *names]] + [
        [w.name, *(format_seconds(score.first_result_seconds) for score in _scores(w, names))]
        for w in suite.workloads
    ]


def verdict(suite: SuiteResult) -> str:
    def judge(label: str, ratio: float, target: float | None) -> str:
        outcome = f" (target {target}x {'met' if ratio >= target else 'missed'})" if target else ""
        return f"{label} {ratio:.2f}x{outcome}"

    if suite.geometric_mean is None:
        return "No workload has times for both Braid and a peer."
    mean = judge("Geometric mean", suite.geometric_mean, suite.mean_target)
    lowest = judge("lowest", min(suite.speedups), suite.floor_target)
    return f"{mean}, {lowest}, over {len(suite.speedups)} of {len(suite.workloads)} workloads."


def notes(suite: SuiteResult) -> list[str]:
    return [
        f"{workload.name}, {name}: {_FOLDERS.sub('', score.note)[:160]}"
        for workload in suite.workloads
        for name, score in workload.scores.items()
        if score.note
    ]


def format_suite(suite: SuiteResult) -> str:
    tables = [format_table(rows(suite)) for rows in (first_result_rows, call_time_rows)]
    return "\n\n".join([f"== {suite.name}", *tables, "\n".join([verdict(suite), *notes(suite)])])

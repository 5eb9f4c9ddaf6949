"""Results as rows of text."""

import statistics
from typing import Any

from benchmarks.comparison import BASELINE
from benchmarks.generating import LLAMA_CPP
from benchmarks.results import SuiteResult, WorkloadResult
from benchmarks.serving import NEW_SIZE_TARGET
from torch_braid.formatting import format_seconds, format_table
from torch_braid.racing.contestants import CONTESTANTS
from torch_braid.racing.race import Score

_NOTE_WIDTH = 160


def describe_machine(machine: dict[str, Any]) -> str:
    return (
        "{cpu}, {instruction_set}{with_amx}, threads: {threads}, torch {torch}. Measured FMA peak "
        "{gflops:.0f} GFLOP/s, memory bandwidth {memory_gb_per_second:.0f} GB/s."
    ).format(**machine, with_amx=" with AMX" if machine.get("amx") else "")


def timed_contestants(*suites: SuiteResult) -> list[str]:
    workloads = (workload for suite in suites for workload in suite.workloads)
    timed = {name for w in workloads for name, score in w.scores.items() if score.seconds}
    return [name for name in (*CONTESTANTS, LLAMA_CPP) if name in timed]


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


def error_rows(suite: SuiteResult) -> list[list[str]]:
    names = timed_contestants(suite)
    return [["error", *names]] + [
        [w.name, *("-" if s.error is None else f"{s.error:.1%}" for s in _scores(w, names))]
        for w in suite.workloads
        if w.scores["braid"].error is not None
    ]


def verdict(suite: SuiteResult) -> str:
    def judge(label: str, ratio: float, target: float | None) -> str:
        outcome = f" (target {target}x {'met' if ratio >= target else 'missed'})" if target else ""
        return f"{label} {ratio:.2f}x{outcome}"

    sentences = []
    if suite.geometric_mean is not None:
        mean = judge("Geometric mean", suite.geometric_mean, suite.mean_target)
        lowest = judge("lowest", min(suite.speedups.values()), suite.floor_target)
        count = f"{len(suite.speedups)} of {len(suite.workloads)} workloads"
        sentences.append(f"{mean}, {lowest}, over {count}.")
    latencies = [w.latencies["braid"] for w in suite.workloads if "braid" in w.latencies]
    if latencies:
        worst = max(latency.new_over_repeated for latency in latencies)
        outcome = f"target {NEW_SIZE_TARGET}x {'met' if worst <= NEW_SIZE_TARGET else 'missed'}"
        sentences.append(f"A new size costs up to {worst:.2f}x a repeated call ({outcome}).")
    return " ".join(sentences)


def latency_rows(suite: SuiteResult) -> list[list[str]]:
    rows = [
        ["a request", "median", "99.9th percentile", "new over repeated", "plans", "in warm-up"]
    ]
    for workload in suite.workloads:
        for name, latency in workload.latencies.items():
            row = [f"{workload.name}, {name}", *map(format_seconds, (latency.median, latency.tail))]
            if latency.new_over_repeated:
                plans = latency.warm_up_plans + latency.later_plans, latency.warm_up_plans
                row += [f"{latency.new_over_repeated:.2f}x", *map(str, plans)]
            rows.append(row + ["-"] * (len(rows[0]) - len(row)))
    return rows


def baseline_rows(suite: SuiteResult) -> list[list[str]]:
    rows = [
        ["against the baseline", "braid", "baseline", "speed", "noise", "groups", "first result"]
    ]
    for workload in suite.workloads:
        if comparison := workload.against_baseline:
            own, other = _scores(workload, ["braid", BASELINE])
            firsts = map(format_seconds, (own.first_result_seconds, other.first_result_seconds))
            rows.append(
                [
                    workload.name,
                    *map(format_seconds, (own.seconds, other.seconds)),
                    f"{comparison.ratio:.2f}x",
                    f"{comparison.low:.2f} to {comparison.high:.2f}",
                    f"{own.groups}, was {other.groups}",
                    ", was ".join(firsts),
                ]
            )
    return rows


def baseline_verdict(suites: list[SuiteResult]) -> str:
    ratios, readiness, slower, split = [], [], [], []
    for suite in suites:
        for workload in suite.workloads:
            if comparison := workload.against_baseline:
                own, other = _scores(workload, ["braid", BASELINE])
                name = f"{suite.name}/{workload.name}"
                if not workload.latencies:  # whose large ratios would carry the mean
                    ratios.append(comparison.ratio)
                readiness.append(other.first_result_seconds / own.first_result_seconds)
                slower += [f"{name} ({comparison.ratio:.2f}x)"] if comparison.is_slower else []
                split += [name] if own.groups > other.groups else []
    means = [f"{statistics.geometric_mean(x):.2f}x" if x else "-" for x in (ratios, readiness)]
    return (
        "Speed over the baseline: {} on fixed shapes, and {} to the first result.\n".format(*means)
        + f"Slower beyond the noise: {', '.join(slower) or 'none'}.\n"
        + f"In more groups: {', '.join(split) or 'none'}."
    )


def notes(suite: SuiteResult) -> list[str]:
    return [
        f"{workload.name}, {name}: {score.note[:_NOTE_WIDTH]}"
        for workload in suite.workloads
        for name, score in workload.scores.items()
        if score.note
    ]


def suite_tables(suite: SuiteResult) -> list[list[list[str]]]:
    """Those that have any rows."""
    makers = [call_time_rows, first_result_rows] if suite.speedups else []
    tables = [rows(suite) for rows in (*makers, error_rows, latency_rows, baseline_rows)]
    return [rows for rows in tables if len(rows) > 1] or [call_time_rows(suite)]


def format_suite(suite: SuiteResult) -> str:
    closing = "\n".join([verdict(suite), *notes(suite)]).strip()
    return "\n\n".join(
        [f"== {suite.name}", *map(format_table, suite_tables(suite)), closing]
    ).strip()

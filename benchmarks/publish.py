"""Writes results into README.md and docs/benchmarks.md, between their markers, and the chart."""

import argparse
import json
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.chart import draw_chart
from benchmarks.endurance import endurance_rows
from benchmarks.forces import forces_rows
from benchmarks.libraries import library_rows
from benchmarks.memory import memory_rows
from benchmarks.results import Results, SuiteResult
from benchmarks.saved_memory import saved_memory_rows
from benchmarks.startup import startup_rows
from benchmarks.training_memory import training_memory_rows

ROOT = Path(__file__).resolve().parent.parent
# The README shows only the suites that hold nothing but real models.
_JOBS = {
    "transformers": "BERT, MiniLM, GPT-2",
    "bfloat16": "The same in bfloat16",
    "vision": "Image classifiers",
    "sequence": "Speech and audio",
    "traffic": "Sizes that never repeat",
    "int8": "Int8 encoders and classifiers",
    "came_quantized": "Models that come quantised",
    "generation": "SmolLM2, generating",
    "quantized_generation": "The same in int8 and int4",
    "training": "A training step",
}
_PEER_NAMES = {
    "torchscript": "TorchScript",
    "inductor": "Inductor",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
_OTHER_TABLES = {
    "startup": startup_rows,
    "endurance": endurance_rows,
    "libraries": library_rows,
    "memory": memory_rows,
    "saved_memory": saved_memory_rows,
    "forces": forces_rows,
    "training_memory": training_memory_rows,
}


def load_runs(paths: Sequence[Path]) -> list[Results]:
    """One run for each machine and thread count. A later file's suite replaces an earlier one's."""
    runs: dict[tuple[object, ...], Results] = {}
    for results in map(Results.load, paths):
        setting = tuple(results.machine[key] for key in ("cpu", "instruction_set", "threads"))
        run = runs.setdefault(setting, results)
        run.suites = list({suite.name: suite for suite in run.suites + results.suites}.values())
    return list(runs.values())


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def _readiness_over_inductor(suite: SuiteResult) -> str:
    pairs = [
        [w.scores[name].first_result_seconds for name in ("inductor", "braid") if name in w.scores]
        for w in suite.workloads
    ]
    ratios = [pair[0] / pair[1] for pair in pairs if len(pair) == 2 and all(pair)]
    return f"{statistics.geometric_mean(ratios):.1f}x sooner" if ratios else "-"


def _mean_and_lowest(speedups: dict[str, float]) -> list[str]:
    worst = min(speedups, key=speedups.__getitem__)
    mean = statistics.geometric_mean(speedups.values())
    return [f"{mean:.2f}x", f"{speedups[worst]:.2f}x ({worst})"]


def _peers(suite: SuiteResult) -> str:
    names = [name for name in tables.timed_contestants(suite) if name != "braid"]
    return ", ".join(_PEER_NAMES.get(name, name) for name in names)


def jobs(run: Results) -> list[SuiteResult]:
    raced = {suite.name: suite for suite in run.suites if suite.speedups}
    return [raced[name] for name in _JOBS if name in raced]


def headline(run: Results, others: dict[str, Any]) -> Iterator[str]:
    rows = [["Job", "Speed", "Lowest", "Over the best of"]]
    rows += [[_JOBS[s.name], *_mean_and_lowest(s.speedups), _peers(s)] for s in jobs(run)]
    if forces := others.get("forces"):
        speedups = {name: theirs / ours for name, (ours, theirs) in forces.items()}
        rows.append(["Forces in a simulation", *_mean_and_lowest(speedups), "TorchScript"])
    yield tables.describe_machine(run.machine)
    yield markdown_table(rows)
    if memory := others.get("memory"):
        yield "How much a process grows to serve a model at several shapes:"
        yield markdown_table([row[:-1] for row in memory_rows(memory)])


def summary(run: Results) -> Iterator[str]:
    rows = [["Suite", "Speed over the best peer", "Lowest", "First result, against Inductor"]]
    rows += [
        [suite.name, *_mean_and_lowest(suite.speedups), _readiness_over_inductor(suite)]
        for suite in run.suites
        if suite.speedups
    ]
    yield "### {instruction_set}, threads: {threads}".format(**run.machine)
    yield tables.describe_machine(run.machine)
    yield markdown_table(rows)


def summarize_notes(suite: SuiteResult) -> list[str]:
    """Says who has no time and why, and leaves a peer's own error messages to the JSON."""
    workloads: dict[str, list[str]] = {}
    for workload in suite.workloads:
        for name, score in workload.scores.items():
            if not score.note:
                continue
            if score.seconds:
                remark = f"{name}, {score.note}"
            elif score.note.startswith("wrong answer"):
                remark = f"{name} gave a wrong answer"
            else:
                remark = f"{name} could not convert or run the model"
            workloads.setdefault(remark, []).append(f"`{workload.name}`")
    return [f"{remark}: {', '.join(names)}." for remark, names in workloads.items()]


def details(run: Results) -> Iterator[str]:
    yield "### Each workload on {instruction_set}, threads: {threads}".format(**run.machine)
    for suite in run.suites:
        yield f"#### {suite.name}\n\n{tables.verdict(suite)}"
        yield from map(markdown_table, tables.suite_tables(suite))
        if remarks := summarize_notes(suite):
            yield "\n".join(f"- {remark}" for remark in remarks)


def fill(page: Path, marker: str, *paragraphs: str) -> None:
    start, end = f"<!-- {marker} -->", f"<!-- end of {marker} -->"
    text = "\n\n".join(paragraphs)
    filled = re.sub(f"(?s){start}.*{end}", lambda _: f"{start}\n{text}\n{end}", page.read_text())
    page.write_text(filled)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[Path("build/bench.json")],
        help="the first is shown in full",
    )
    for name in _OTHER_TABLES:
        default = f"default: {name}.json, if it lies beside the first results"
        parser.add_argument(f"--{name}", type=Path, metavar="JSON", help=default)
    options = parser.parse_args()
    runs = load_runs(options.results)
    others = {}
    for name in _OTHER_TABLES:
        given, beside = getattr(options, name), options.results[0].with_stem(name)
        if given or beside.exists():
            others[name] = json.loads((given or beside).read_text())

    page = ROOT / "docs" / "benchmarks.md"
    page.with_suffix(".svg").write_text(draw_chart(jobs(runs[0])))
    fill(ROOT / "README.md", "results", *headline(runs[0], others))
    fill(page, "results", *(part for run in runs for part in summary(run)), *details(runs[0]))
    for name, results in others.items():
        fill(page, name, markdown_table(_OTHER_TABLES[name](results)))


if __name__ == "__main__":
    main()

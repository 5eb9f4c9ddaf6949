"""Writes results into README.md and docs/benchmarks.md, between their markers, and the chart."""

import argparse
import json
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import tables
from benchmarks.chart import draw_chart
from benchmarks.endurance import endurance_rows
from benchmarks.libraries import library_rows
from benchmarks.memory import memory_rows
from benchmarks.results import Results, SuiteResult
from benchmarks.startup import startup_rows

ROOT = Path(__file__).resolve().parent.parent
_HEADLINE_SUITES = ("kernels", "transformers", "vision", "sequence", "traffic", "generation")
_OTHER_TABLES = {
    "startup": startup_rows,
    "endurance": endurance_rows,
    "libraries": library_rows,
    "memory": memory_rows,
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


def headline(run: Results) -> str:
    rows = [["Suite", "Speed over the best peer", "Lowest", "First result, against Inductor"]]
    for suite in (suite for suite in run.suites if suite.speedups):
        worst = min((w for w in suite.workloads if w.speedup), key=lambda w: w.speedup or 0)
        ratios = f"{suite.geometric_mean:.2f}x", f"{worst.speedup:.2f}x ({worst.name})"
        rows.append([suite.name, *ratios, _readiness_over_inductor(suite)])
    return f"{tables.describe_machine(run.machine)}\n\n{markdown_table(rows)}"


def summary(run: Results) -> str:
    return "### {instruction_set}, threads: {threads}\n\n".format(**run.machine) + headline(run)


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


def fill(page: Path, marker: str, text: str) -> None:
    start, end = f"<!-- {marker} -->", f"<!-- end of {marker} -->"
    filled = re.sub(f"(?s){start}.*{end}", lambda _: f"{start}\n{text}\n{end}", page.read_text())
    page.write_text(filled)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="the first is shown in full")
    for name in _OTHER_TABLES:
        parser.add_argument(f"--{name}", type=Path, metavar="JSON", help=f"from benchmarks.{name}")
    options = parser.parse_args()
    runs = load_runs(options.results)
    page = ROOT / "docs" / "benchmarks.md"
    charted = [s for s in runs[0].suites if s.name in _HEADLINE_SUITES and s.speedups]
    page.with_suffix(".svg").write_text(draw_chart(charted))
    chart = "![Braid's speed over the best peer, for each workload](docs/benchmarks.svg)"
    fill(ROOT / "README.md", "results", f"{headline(runs[0])}\n\n{chart}")
    fill(page, "results", "\n\n".join([*map(summary, runs), *details(runs[0])]))
    for name, make_rows in _OTHER_TABLES.items():
        if path := getattr(options, name):
            fill(page, name, markdown_table(make_rows(json.loads(path.read_text()))))


if __name__ == "__main__":
    main()

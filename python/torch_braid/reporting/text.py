"""A report as plain text: the answer first, and then the tables behind it."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from torch_braid.formatting import (
    format_listing,
    format_seconds,
    format_share,
    format_source,
    format_table,
)
from torch_braid.report import Report, Unfused
from torch_braid.reporting import wording
from torch_braid.reporting.advice import advice_for
from torch_braid.reporting.profile import Profile, layer_label, profile_of

Cells = tuple[str, ...]

_WIDTH = 100
_MOST_ROWS = 12
_MOST_LISTED = 6


def format_report(report: Report, *, whole: bool) -> str:
    profile = profile_of(report)

    def table(head: Cells, rows: list[Cells]) -> str:
        shown = rows if whole else rows[:_MOST_ROWS]
        more = f"\nand {len(rows) - len(shown)} more" if len(shown) < len(rows) else ""
        return format_table([head, *shown], align=str.ljust) + more if rows else ""

    def listing(head: Cells, rows: list[Cells]) -> str:
        """For rows in the program's order, of which the first few would tell nothing."""
        return table(head, rows) if whole or len(rows) <= _MOST_ROWS else ""

    sections = [
        "\n".join(map(_wrapped, filter(None, _opening(profile)))),
        table(("share", "time", "layer", "work", "shapes", "limit reached"), _time_rows(profile)),
        "\n".join(["What you could change:", *_advice_lines(report, profile)]),
        wording.counts(report),
        listing(("group", "nodes", "kinds"), _group_rows(report)),
        listing(("plan of group", "leaves free", "made because"), _plan_rows(report)),
        listing(
            ("kernel", "layer", "group", "launch", "time", "reads", "writes"),
            _kernel_rows(report),
        ),
        table(("layer", "weights", "inputs", "error"), _layer_rows(report)),
        table(("unfused", "count", "reason", "source"), _unfused_rows(report)),
    ]
    return "\n\n".join(filter(None, sections))


def _wrapped(sentence: str, bullet: str = "") -> str:
    return textwrap.fill(
        bullet + sentence,
        _WIDTH,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _opening(profile: Profile) -> Iterator[str]:
    yield wording.headline(profile)
    others = {x: share for x, share in profile.shares.items() if x != "kernel" and share >= 0.005}
    if set(others) - {"between"}:
        shares = (f"{format_share(share)} {wording.PLACES[x]}" for x, share in others.items())
        yield f"The rest: {', '.join(shares)}."
    yield wording.limit_sentence(profile)
    if len(profile.parts) > 1:
        parts = (
            f"{wording.layer_name(part)} {format_share(seconds / profile.seconds)}"
            for part, seconds in profile.parts.items()
        )
        yield f"By part: {', '.join(parts)}."


def _time_rows(profile: Profile) -> list[Cells]:
    return [
        (
            format_share(profile.share_of([row])),
            format_seconds(row.seconds),
            wording.layer_name(row.layer) + (f" x{row.count}" if row.count > 1 else ""),
            row.work,
            row.shapes,
            wording.limit_cell(row),
        )
        for row in profile.rows
    ]


def _advice_lines(report: Report, profile: Profile) -> list[str]:
    lines = [f"{each.finding} {each.remedy}" for each in advice_for(report, profile)]
    return [_wrapped(line, bullet="- ") for line in lines or [wording.NOTHING_TO_CHANGE]]


def _group_rows(report: Report) -> list[Cells]:
    rows: list[Cells] = []
    for number, group in enumerate(report.groups):
        common = Counter(group.kinds).most_common()
        kinds = [kind if count == 1 else f"{kind} x{count}" for kind, count in common]
        rows.append((str(number), str(len(group.kinds)), format_listing(kinds, _MOST_LISTED)))
    return rows


def _plan_rows(report: Report) -> list[Cells]:
    return [
        (
            str(plan.group),
            format_listing(plan.free_sizes, _MOST_LISTED) or "nothing",
            plan.cause or "it is the first",
        )
        for plan in report.plans
    ]


def _kernel_rows(report: Report) -> list[Cells]:
    return [
        (
            kernel.name,
            wording.layer_name(layer_label(kernel.layers)),
            str(kernel.group),
            str(kernel.launch),
            format_seconds(kernel.seconds),
            format_listing([f"%{name}" for name in kernel.inputs], _MOST_LISTED),
            format_listing([f"%{name}" for name in kernel.outputs], _MOST_LISTED),
        )
        for kernel in report.kernels
    ]


def _layer_rows(report: Report) -> list[Cells]:
    return [
        (x.name, x.weights, x.inputs, "" if x.error is None else f"{x.error:.2%}")
        for x in sorted(report.layers, key=lambda layer: -(layer.error or 0))
    ]


def _unfused_rows(report: Report) -> list[Cells]:
    """The slowest come first, and so work on numbers and lists last."""
    entries = sorted(report.unfused, key=lambda entry: (-entry.seconds, entry.group is None))
    rows = Counter((entry.kind, _reason(entry), format_source(entry.source)) for entry in entries)
    return [(kind, str(count), reason, source) for (kind, reason, source), count in rows.items()]


def _reason(entry: Unfused) -> str:
    return entry.reason if entry.group is None else f"group {entry.group} fell back: {entry.reason}"

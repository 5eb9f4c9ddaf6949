"""Writes a report as one self-contained page, with no script. It opens with the answer."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from torch_braid.cli.steps_view import render_steps
from torch_braid.formatting import format_seconds, format_share
from torch_braid.report import Report
from torch_braid.reporting import wording
from torch_braid.reporting.advice import Advice, advice_for
from torch_braid.reporting.profile import Profile, Row, profile_of

_MOST_ROWS = 15
_LEAST_SHOWN = 0.005
_LIMIT_NOTE = (
    "The limit is the least time that this machine needs for a kernel's arithmetic, or to read its "
    "weights or other memory. A * stands for the index of layers that do the same work."
)


def _stacked_bar(shares: Mapping[str, tuple[str, float]]) -> str:
    """`shares` has a label and a share for each style."""
    shown = {style: part for style, part in shares.items() if part[1] >= _LEAST_SHOWN}
    bar = (f'<i class="{x}" style="width:{share:.2%}"></i>' for x, (_, share) in shown.items())
    legend = (
        f'<span class="{style}"><b>{escape(format_share(share))}</b> {escape(label)}</span>'
        for style, (label, share) in shown.items()
    )
    return f'<div class="stack">{"".join(bar)}</div><p class="legend">{"".join(legend)}</p>'


def _opening(profile: Profile) -> Iterator[str]:
    yield f'<p class="headline">{escape(wording.headline(profile))}</p>'
    yield _stacked_bar({x: (wording.PLACES[x], share) for x, share in profile.shares.items()})
    yield f"<p>{escape(wording.limit_sentence(profile))}</p>"


def _advice(advice: Sequence[Advice]) -> str:
    items = [f"<li>{escape(x.finding)} <b>{escape(x.remedy)}</b></li>" for x in advice]
    return f"<ul>{''.join(items)}</ul>" if items else f"<p>{wording.NOTHING_TO_CHANGE}</p>"


def _time_row(row: Row, profile: Profile) -> str:
    repeats = f" <small>×{row.count}</small>" if row.count > 1 else ""
    layer = escape(wording.layer_name(row.layer)).replace(".", ".<wbr>")
    shapes = escape(row.shapes).replace("x", "×").replace("-&gt;", "→")
    return (
        f'<tr class="{row.runs_in}" title="{escape(row.reason)}">'
        f"<td>{escape(format_share(profile.share_of([row])))}"
        f'<td><i style="width:{row.seconds / profile.rows[0].seconds:.1%}"></i>'
        f"<td>{format_seconds(row.seconds)}<td><b>{layer}</b>{repeats}"
        f"<td>{escape(row.work).replace('_', '_<wbr>')}<td>{shapes}"
        f"<td>{escape(wording.limit_cell(row))}"
    )


def _time_table(rows: Sequence[Row], profile: Profile) -> str:
    head = "<tr><th>Share<th><th>Time<th>Layer<th>Work<th>Shapes<th>Limit reached"
    return f"<table>{head}{''.join(_time_row(row, profile) for row in rows)}</table>"


def _where_the_time_goes(profile: Profile) -> Iterator[str]:
    if len(profile.parts) > 1:
        yield _stacked_bar(
            {
                f"colour{number}": (wording.layer_name(part), seconds / profile.seconds)
                for number, (part, seconds) in enumerate(profile.parts.items())
            }
        )
    yield _time_table(profile.rows[:_MOST_ROWS], profile)
    if rest := profile.rows[_MOST_ROWS:]:
        summary = f"{len(rest)} more, which take {escape(format_share(profile.share_of(rest)))}"
        yield f"<details><summary>{summary}</summary>{_time_table(rest, profile)}</details>"
    yield f'<p class="note">{_LIMIT_NOTE}</p>'


def render_page(report: Report, title: str) -> str:
    profile = profile_of(report)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
            "style-src 'unsafe-inline'\">",
            f"<title>{escape(title)}</title>",
            f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>",
            f"<h1>{escape(title)}</h1>",
            *_opening(profile),
            "<h2>What you could change</h2>",
            _advice(advice_for(report, profile)),
            "<h2>Where the time goes</h2>",
            *_where_the_time_goes(profile),
            "<h2>Every step</h2>",
            f'<p class="note">{wording.counts(report)}. Lines carry data downwards. Click a row to '
            "see the nodes that it stands for. Unfused ops that take no time are left out.</p>",
            *render_steps(report),
            "</html>\n",
        ]
    )

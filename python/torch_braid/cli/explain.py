"""`braid explain`: the report as text, as JSON or as a page."""

import argparse
import dataclasses
import json
from typing import Any

import torch_braid
from torch_braid.cli.models import Model
from torch_braid.cli.output import replacing
from torch_braid.cli.page import render_page
from torch_braid.progress import ProgressBar
from torch_braid.report import Report
from torch_braid.reporting.advice import advice_for
from torch_braid.reporting.profile import profile_of


def _plain_fields(entry: Any) -> dict[str, Any]:
    """All but the graph's nodes, which the report's classes also keep out of their repr."""
    return {f.name: getattr(entry, f.name) for f in dataclasses.fields(entry) if f.repr}


def _document(report: Report) -> dict[str, Any]:
    profile = profile_of(report)
    tables: dict[str, list[Any]] = {
        "advice": advice_for(report, profile),
        "rows": profile.rows,
        "groups": report.groups,
        "kernels": report.kernels,
        "unfused": report.unfused,
        **({"layers": report.layers} if report.layers else {}),
    }
    return {
        "seconds": profile.seconds,
        "threads": profile.threads,
        "shares": profile.shares,
        "share_of_limit": profile.share_of_limit,
        "parts": profile.parts,
        **{name: list(map(_plain_fields, entries)) for name, entries in tables.items()},
    }


def explain(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    with ProgressBar("compiling and timing the model"):
        report = torch_braid.explain(model.source, inputs, **options.fusion)
    if options.html:
        with replacing(options.html) as file:
            file.write(render_page(report, options.model.absolute().name).encode(errors="replace"))
    if options.json:
        print(json.dumps(_document(report), indent=1))
    else:
        print(f"Wrote {options.html}." if options.html else report.text(whole=options.all))
    return 0

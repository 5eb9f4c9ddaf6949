"""`braid explain`: the report as a table, as JSON or as a page."""

import argparse
import dataclasses
import json
from typing import Any

import torch_braid
from torch_braid.cli.models import Model
from torch_braid.cli.output import replacing
from torch_braid.cli.page import render_page


def _plain_fields(entry: Any) -> dict[str, Any]:
    """All but the graph's nodes, which the report's classes also keep out of their repr."""
    return {f.name: getattr(entry, f.name) for f in dataclasses.fields(entry) if f.repr}


def explain(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    report = torch_braid.explain(model.source, inputs, **options.fusion)
    if options.html:
        with replacing(options.html) as file:
            file.write(render_page(report, options.model.name).encode(errors="replace"))
    if options.json:
        parts = ("groups", "kernels", "unfused", *(["layers"] if report.layers else []))
        document = {part: list(map(_plain_fields, getattr(report, part))) for part in parts}
        print(json.dumps(document, indent=1))
    else:
        print(f"Wrote {options.html}." if options.html else report)
    return 0

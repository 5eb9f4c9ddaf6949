"""`braid bench`: races Braid against the installed peers."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from torch_braid.cli.models import Model
from torch_braid.formatting import format_seconds, format_table
from torch_braid.racing.contestants import Subject, installed_peers
from torch_braid.racing.race import Score, enter, flatten_outputs, race, speedup
from torch_braid.racing.timing import QUICK, THOROUGH


class ProgressBar:
    """Draws on standard error, if that is a terminal."""

    _WIDTH = 24

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._done = 0

    def begin_step(self, label: str) -> None:
        filled = self._WIDTH * self._done // self._steps
        self._draw(f"[{'#' * filled:-<{self._WIDTH}}] {label}")
        self._done += 1

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def _format_scores(scores: dict[str, Score]) -> str:
    rows = [["", "time a call", "first result"]] + [
        [name, format_seconds(score.seconds), format_seconds(score.first_result_seconds)]
        for name, score in scores.items()
        if score.seconds
    ]
    lines = [format_table(rows), *(f"{name}: {s.note}" for name, s in scores.items() if s.note)]
    if ratio := speedup(scores):
        threads = torch.get_num_threads()
        lines.append(f"Braid runs at {ratio:.2f}x the speed of the best peer (threads: {threads}).")
    if (loss := scores["braid"].error) is not None:
        lines.append(f"Its relative error is {loss:.2%}. The peers run the model as it is.")
    return "\n".join(lines)


def bench(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    names = ["braid", *(installed_peers() if options.peers is None else options.peers)]
    effort = QUICK if options.quick else THOROUGH
    expected = flatten_outputs(model.run_unfused(inputs))
    bar = ProgressBar(len(names) + effort.rounds)
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as directory:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", directory)
        entries = {}
        for name in names:
            bar.begin_step(f"preparing {name}")
            make_model = model.make_unfused if name != "braid" else lambda: model.source
            subject = Subject(make_model, inputs, Path(directory), options=options.fusion)
            entries[name] = enter(name, subject, expected)
        scores = race(entries, effort, before_round=lambda: bar.begin_step("timing"))
    bar.clear()
    if options.json:
        document = {name: asdict(score) for name, score in scores.items()}
        print(json.dumps({"scores": document, "speedup": speedup(scores)}, indent=1))
    else:
        print(_format_scores(scores))
    return 0 if scores["braid"].seconds else 1

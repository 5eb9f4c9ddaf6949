"""`braid bench`: races Braid against the installed peers."""

import argparse
import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from torch_braid.cli.errors import UsageError
from torch_braid.cli.models import Model
from torch_braid.cli.wrong_files import ONNX, identify
from torch_braid.formatting import format_seconds, format_table
from torch_braid.progress import ProgressBar
from torch_braid.racing.contestants import ONNX_PEERS, Subject, installed_peers
from torch_braid.racing.race import Entry, Score, enter, flatten_outputs, race, speedup
from torch_braid.racing.subject import OnnxFile
from torch_braid.racing.timing import QUICK, THOROUGH


def _format_scores(scores: dict[str, Score], onnx: Path | None) -> str:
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
    lines += [
        f"{name} ran {onnx}, whose relative error is {score.error:.2%}."
        for name, score in scores.items()
        if name != "braid" and score.error is not None
    ]
    return "\n".join(lines)


def _checked_onnx_file(path: Path, model: Model, peers: list[str]) -> OnnxFile:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    if (what := identify(path)[0]) != ONNX:
        raise UsageError(f"{path} is {what}; --onnx takes a file from torch.onnx.export")
    if not set(peers) & set(ONNX_PEERS):
        raise UsageError(
            f"--onnx needs {' or '.join(ONNX_PEERS)} among the peers; "
            "pip install 'torch-braid[bench]' installs them"
        )
    return OnnxFile(path, [parameter.name for parameter in model.parameters])


def _require_a_runner(path: Path, entries: dict[str, Entry]) -> None:
    if not any(entry.calls for entry in entries.values()):
        raise UsageError(f"cannot race {path}: {next(iter(entries.values())).score.note}")


def bench(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    peers = installed_peers() if options.peers is None else options.peers
    onnx = options.onnx and _checked_onnx_file(options.onnx, model, peers)
    names = list(dict.fromkeys(["braid", *peers]))
    effort = QUICK if options.quick else THOROUGH
    expected = flatten_outputs(model.run_unfused(inputs))
    with (
        tempfile.TemporaryDirectory(prefix="braid-bench-") as directory,
        ProgressBar("racing", len(names) + effort.rounds) as bar,
    ):
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", directory)

        def prepared(name: str) -> Entry:
            bar.begin_step(f"preparing {name}")
            make_model = model.make_unfused if name != "braid" else lambda: model.source
            subject = Subject(
                make_model, inputs, Path(directory), options=options.fusion, onnx=onnx
            )
            return enter(name, subject, expected)

        # A file that cannot run should fail before the others take minutes to compile.
        early = {name: prepared(name) for name in names if onnx and name in ONNX_PEERS}
        if early:
            _require_a_runner(options.onnx, early)
        entries = {name: early.get(name) or prepared(name) for name in names}
        scores = race(entries, effort, before_round=lambda: bar.begin_step("timing"))
    if options.json:
        document = {name: asdict(score) for name, score in scores.items()}
        print(json.dumps({"scores": document, "speedup": speedup(scores)}, indent=1))
    else:
        print(_format_scores(scores, options.onnx))
    return 0 if scores["braid"].seconds else 1

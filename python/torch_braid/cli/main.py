"""Explain, verify, time and compile a TorchScript, torch.export or Hugging Face model."""

import argparse
import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn
from zipfile import BadZipFile

import torch

import torch_braid
from torch_braid import torchscript
from torch_braid.cli.bench import bench
from torch_braid.cli.custom_ops import import_modules, load_libraries
from torch_braid.cli.errors import UsageError
from torch_braid.cli.explain import explain
from torch_braid.cli.flags import add_fusion_flags
from torch_braid.cli.info import info, version
from torch_braid.cli.inputs import make_inputs
from torch_braid.cli.loading import load_model
from torch_braid.cli.models import Model
from torch_braid.cli.output import replacing
from torch_braid.cli.verify import verify
from torch_braid.formatting import summarize_error
from torch_braid.options import FIELDS, settings_from
from torch_braid.progress import ProgressBar
from torch_braid.racing.contestants import PEERS

Command = Callable[[Model, tuple[Any, ...], argparse.Namespace], int]

_NO_KERNEL = "Braid runs no kernel"
_INPUTS_HELP = (
    "one for each parameter: a spec (float32[1,3,224,224], 1x3x224x224, int64[1,16]=0:1000) "
    "or a .npy, .npz, .pt or .safetensors file; only a TorchScript file needs them"
)
_MODEL_HELP = (
    "a file from torch.jit.save or torch.export.save, or a Hugging Face name (OWNER/NAME) or folder"
)
_CALIBRATION_HELP = (
    "one example for an integer precision: a file with all the inputs; may be repeated"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _positive(text: str) -> int:
    if not re.fullmatch(r"\s*0*[1-9][0-9]{0,3}\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 9999")
    return int(text)


def write_compiled(model: Model, inputs: tuple[Any, ...], options: argparse.Namespace) -> int:
    with ProgressBar("compiling the model"):
        compiled = torch_braid.compile(model.source, inputs, **options.fusion)
    with replacing(options.output) as file:
        torchscript.save(compiled, file)
    print(f"Wrote {options.output}.")
    return 0


def _model_command(commands: Any, name: str, run: Command, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    parser.add_argument("model", type=Path, help=_MODEL_HELP)
    parser.add_argument("inputs", nargs="*", default=[], metavar="input", help=_INPUTS_HELP)
    parser.add_argument("--seed", type=int, default=0, help="of the values that specs get")
    parser.add_argument("--threads", type=_positive, help="default: torch's")
    parser.add_argument("--calibration", action="append", metavar="INPUTS", help=_CALIBRATION_HELP)
    add = parser.add_argument_group("custom ops", "Either may be repeated.").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--import", dest="imports", metavar="MODULE", help="a name, or a .py file", **repeated)
    add(
        "--load-library", dest="libraries", type=Path, metavar="FILE", help="a .so file", **repeated
    )
    add_fusion_flags(parser)
    return parser


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="braid", description=__doc__)
    parser.add_argument("--version", action="version", version=f"braid {version()}")
    commands = parser.add_subparsers(dest="command", required=True)

    add = _model_command(commands, "explain", explain, "show where the time goes").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--all", action="store_true", help="print every row of every table")
    add("--html", type=Path, metavar="FILE", help="write a page, which also draws the graph")

    add = _model_command(commands, "verify", verify, "compare with the unfused model").add_argument
    add("--reproducer", type=Path, metavar="FILE", help="default: a new braid-reproducer*.pt")

    add = _model_command(commands, "bench", bench, "race the installed peers").add_argument
    add("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    add("--onnx", type=Path, metavar="FILE", help="for ONNX Runtime and OpenVINO to run")
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--json", action="store_true", help="print JSON")

    add = _model_command(commands, "compile", write_compiled, "write the fused model").add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE")

    add = commands.add_parser("info", help="show versions, the CPU and the cache").add_argument
    add("--json", action="store_true", help="print JSON")
    return parser


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _make_parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and (options.command == "info" or any(re.match(r"-\D", word) for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse cannot resume a list of positionals after an option
        options.inputs = [*options.inputs, *rest]
    options.fusion = {k: v for k, v in vars(options).items() if k in FIELDS}
    return options


@torch.no_grad()
def _run(options: argparse.Namespace) -> int:
    if options.command == "info":
        return info(options)
    settings_from(options.fusion)  # refuses a wrong option before a large model is loaded
    if options.threads:
        torch.set_num_threads(options.threads)
    import_modules(options.imports)
    load_libraries(options.libraries)
    model = load_model(options.model)
    if options.calibration:
        examples = [make_inputs([word], model, options.seed) for word in options.calibration]
        options.fusion["calibration"] = examples
    inputs: tuple[Any, ...] = ()
    if options.inputs or options.command != "compile" or model.needs_inputs:
        inputs = make_inputs(options.inputs, model, options.seed)
        model.run_unfused(inputs)  # so that wrong inputs are not mistaken for a fault of Braid's
    return options.run(model, inputs, options)


@contextlib.contextmanager
def _only_braids_warning() -> Iterator[None]:
    """What torch and other libraries warn of is meant for those who write the model."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", _NO_KERNEL)
            yield
    finally:
        logging.disable(logging.NOTSET)
    if idle := [each.message for each in said if str(each.message).startswith(_NO_KERNEL)]:
        print(f"braid: warning: {idle[0]}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0, or 1 for a mismatch, or 2 for an error."""
    try:
        with _only_braids_warning():
            return _run(_parse(arguments))
    except BrokenPipeError:  # as in `braid explain ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (
        UsageError,
        BadZipFile,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
        torch.jit.Error,
    ) as error:
        print(f"braid: {summarize_error(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130

"""Matches the command's specs and files with a model's parameters."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from torch_braid.cli.errors import UsageError
from torch_braid.cli.models import Model, Parameter
from torch_braid.cli.specs import join_split_specs, tensor_from_spec
from torch_braid.cli.tensor_files import READERS, read_tensor_file

_LITERALS = {"int": int, "float": float, "bool": {"true": True, "false": False}.__getitem__}


def _in_parameter_order(
    named: Mapping[Any, Any], parameters: Sequence[Parameter], path: Path
) -> list[Any]:
    names = [parameter.name for parameter in parameters[: len(named)]]
    if set(named) == set(names):
        return [named[name] for name in names]
    if len(named) == 1 or all(re.fullmatch(r"arr_\d+", str(key)) for key in named):
        return list(named.values())
    # Taking them in the file's order could swap two inputs without anybody noticing.
    held, wanted = (", ".join(map(str, list(each)[:6])) for each in (named, names))
    raise UsageError(f"{path} holds {held} but the model takes {wanted}; pick each as {path}:NAME")


def _from_file(path: Path, key: str | None, parameters: Sequence[Parameter]) -> list[Any]:
    contents = read_tensor_file(path)
    if key is not None:
        if not isinstance(contents, Mapping) or key not in contents:
            raise UsageError(f"{path} holds nothing named {key!r}")
        return [contents[key]]
    kind = parameters[0].type if parameters else "Tensor"
    if isinstance(contents, Mapping) and not kind.startswith("Dict"):
        return _in_parameter_order(contents, parameters, path)
    is_one_input = isinstance(contents, list) and kind.startswith("List")
    return (
        list(contents) if isinstance(contents, (list, tuple)) and not is_one_input else [contents]
    )


def _from_spec(spec: str, parameter: Parameter | None, generator: torch.Generator) -> Any:
    if parameter is None:
        return tensor_from_spec(spec, generator)
    kind = re.sub(r"^Optional\[(.*)\]$", r"\1", parameter.type)
    if kind != parameter.type and spec.strip().lower() == "none":
        return None
    if kind == "Tensor":
        return tensor_from_spec(spec, generator)
    if kind == "List[Tensor]":
        return [tensor_from_spec(spec, generator)]
    if kind == "str":
        return spec
    if kind not in _LITERALS:
        raise UsageError(f"{parameter.name} is a {kind}; pass it in a .pt file")
    try:
        return _LITERALS[kind](spec.strip().lower())  # type: ignore[operator]
    except (KeyError, ValueError):
        raise UsageError(f"{parameter.name} is of type {kind}, which {spec!r} is not") from None


def _as_file(word: str) -> tuple[Path, str | None] | None:
    """The path and the key of `PATH` or `PATH:KEY`, unless the word is a spec."""
    suffixes = "|".join(map(re.escape, READERS))
    if match := re.fullmatch(rf"(.*(?:{suffixes}))(?::(.+))?", word, re.IGNORECASE):
        return Path(match[1]), match[2]
    return (Path(word), None) if re.search(r"/|\.[a-z]+$", word, re.IGNORECASE) else None


def _with_stand_ins(inputs: Sequence[Any], model: Model) -> tuple[Any, ...]:
    left_out = model.parameters[len(inputs) :]
    return (*inputs, *(each.stand_in(inputs[0]) for each in left_out if each.stand_in))


def make_inputs(words: Sequence[str], model: Model, seed: int) -> tuple[Any, ...]:
    if not words and model.example_inputs is not None:
        return _with_stand_ins(model.example_inputs, model)
    generator = torch.Generator().manual_seed(seed)
    inputs: list[Any] = []
    for word in join_split_specs(words):
        remaining = model.parameters[len(inputs) :]
        if file := _as_file(word):
            inputs += _from_file(*file, remaining)
        else:
            inputs.append(_from_spec(word, next(iter(remaining), None), generator))

    least, most = (
        sum(parameter.is_required for parameter in model.parameters),
        len(model.parameters),
    )
    if not least <= len(inputs) <= most:
        count = f"{least} to {most} inputs" if least < most else f"{most} input{'s' * (most != 1)}"
        names = ", ".join(parameter.name for parameter in model.parameters)
        raise UsageError(f"the model takes {count} ({names}), but got {len(inputs)}")
    return _with_stand_ins(inputs, model)

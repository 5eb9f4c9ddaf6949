"""A flag for each of Braid's options."""

import argparse
import re
from typing import Any

from torch_braid._native import _C
from torch_braid.options import FIELDS


def _names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def _kinds(text: str) -> list[str]:
    return [kind if "::" in kind else f"aten::{kind}" for kind in _names(text)]


_PARSING: dict[str, dict[str, Any]] = {
    "flag": {"action": "store_true"},
    "integer": {"type": int, "metavar": "N"},
    "text": {},
    "names": {"type": _names, "action": "extend", "metavar": "NAMES"},
    "kinds": {"type": _kinds, "action": "extend", "metavar": "KINDS"},
}


def add_fusion_flags(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given leaves no attribute in the parsed arguments."""
    group = parser.add_argument_group(
        "fusion", "KINDS is a list such as add,aten::relu.", argument_default=argparse.SUPPRESS
    )
    for name, field in FIELDS.items():
        flag = name.replace("_", "-")
        if getattr(_C.Options(), name) is True:
            meaning = f"do not {field.meaning}"
            group.add_argument(f"--no-{flag}", dest=name, action="store_false", help=meaning)
        else:
            group.add_argument(f"--{flag}", help=field.meaning, **_PARSING[field.form])

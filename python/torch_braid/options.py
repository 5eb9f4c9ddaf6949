"""The keyword options that every entry point takes."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from torch_braid._native import _C

FIELDS = {field.name: field for field in _C.option_fields()}


class Options(TypedDict, total=False):
    """Kinds are qualified, such as "aten::add". Sizes count nodes, constants apart.

    Only type checkers read this. The options are declared in `<braid/options.h>`.
    """

    only: Iterable[str] | None
    block: Iterable[str] | None
    min_group_size: int | None
    max_group_size: int | None
    start_index: int | None
    end_index: int | None
    strict: bool
    winograd: bool
    precision: Literal["bfloat16", "int8", "int4"] | None
    keep_float32: Iterable[str] | None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _names(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [_text(name) for name in value]


def _kinds(value: Any) -> set[str]:
    return set(_names(value))


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError
    return bool(value)


_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "flag": (_flag, "True or False"),
    "integer": (_integer, "a 64-bit integer"),
    "text": (_text, "a string"),
    "names": (_names, "a collection of strings"),
    "kinds": (_kinds, "a collection of kinds, such as {'aten::add'}"),
}


def settings_from(options: Mapping[str, Any]) -> _C.Settings:
    """Raises TypeError for a wrong name or type, and ValueError for a wrong value."""
    native = _C.Options()
    for name, value in options.items():
        if name == "calibration":
            raise TypeError("calibration is an option only of compile, accelerate and explain")
        if name not in FIELDS:
            hint = _C.suggestion(name, list(FIELDS)) or f"; the options are {', '.join(FIELDS)}"
            raise TypeError(f"'{name}' is not an option{hint}")
        if value is None:
            continue
        read, expected = _READERS[FIELDS[name].form]
        try:
            setattr(native, name, read(value))
        except TypeError:
            raise TypeError(f"{name} must be {expected}, but is {value!r}") from None
    return _C.checked_settings(native)

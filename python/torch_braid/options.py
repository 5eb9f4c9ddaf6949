"""The keyword options that every entry point takes."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from torch_braid._native import _C


class Options(TypedDict, total=False):
    """Kinds are qualified, such as "aten::add". Sizes count nodes, constants apart."""

    only: Iterable[str] | None
    block: Iterable[str] | None
    min_group_size: int | None
    max_group_size: int | None
    start_index: int | None
    end_index: int | None
    strict: bool
    winograd: bool


def _kinds(value: Any) -> set[str]:
    kinds = {value} if isinstance(value, str) else set(value)
    if not all(isinstance(kind, str) for kind in kinds):
        raise TypeError
    return kinds


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError
    return bool(value)


_KINDS = (_kinds, "a collection of kinds, such as {'aten::add'}")
_INTEGER = (_integer, "a 64-bit integer")
_FLAG = (_flag, "True or False")
_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "only": _KINDS,
    "block": _KINDS,
    "min_group_size": _INTEGER,
    "max_group_size": _INTEGER,
    "start_index": _INTEGER,
    "end_index": _INTEGER,
    "strict": _FLAG,
    "winograd": _FLAG,
}


def settings_from(options: Mapping[str, Any]) -> _C.Settings:
    """Raises TypeError for a wrong name or type, and ValueError for a wrong value."""
    native = _C.Options()
    for name, value in options.items():
        if name not in _READERS:
            hint = _C.suggestion(name, list(_READERS)) or f"; the options are {', '.join(_READERS)}"
            raise TypeError(f"'{name}' is not an option{hint}")
        if value is None:
            continue
        read, expected = _READERS[name]
        try:
            setattr(native, name, read(value))
        except TypeError:
            raise TypeError(f"{name} must be {expected}, but is {value!r}") from None
    return _C.checked_settings(native)

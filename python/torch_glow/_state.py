"""torch_glow's process-wide settings, and what they mean to Braid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch_braid._native import _C

BACKENDS = ("Interpreter", "CPU")


@dataclass
class State:
    blocklist: frozenset[str] = frozenset()
    start_index: int = -1
    end_index: int = -1
    min_group_size: int = 1
    max_merge_size: int = 0
    remove_mutation: bool = True
    convert_to_fp16: bool = False
    clip_fp16: bool = False
    print_indices: bool = False
    log_inventory: bool = False
    compare: bool = False
    # Only remembered.
    convert_fused_to_fp16: bool = False
    skip_bias_fp32tofp16_convert: bool = False
    backend: str = BACKENDS[0]
    num_devices: int = -1
    available_devices: tuple[int, ...] = ()

    def for_braid(self, glow_groups: bool = True) -> _C.Settings:
        options = _C.Options()
        options.block = set(self.blocklist)
        options.start_index = max(self.start_index, 0)
        options.end_index = self.end_index if self.end_index >= 0 else None
        options.min_group_size = self.min_group_size
        options.max_group_size = self.max_merge_size if self.max_merge_size > 0 else None
        switches = _C.GlowSwitches()
        switches.glow_groups = glow_groups
        switches.convert_to_fp16 = self.convert_to_fp16
        switches.clip_fp16 = self.clip_fp16
        switches.remove_mutation = self.remove_mutation
        switches.print_indices = self.print_indices
        switches.log_inventory = self.log_inventory
        switches.compare = self.compare
        return _C.glow_settings(options, switches)


state = State()


def pass_is_on() -> bool:
    settings = _C.executor_pass()
    return settings is not None and settings.group_kind == _C.GLOW_GROUP_KIND


def update(**changes: Any) -> None:
    vars(state).update(changes)
    if pass_is_on():
        _C.set_executor_pass(state.for_braid())


def switch(name: str) -> tuple[Callable[[], None], Callable[[], None]]:
    """The functions that turn a setting on and off."""
    return lambda: update(**{name: True}), lambda: update(**{name: False})


def getter(name: str) -> Callable[[], bool]:
    return lambda: bool(getattr(state, name))


def check_backend(name: str) -> str:
    if name not in BACKENDS:
        raise RuntimeError(
            f"Braid runs on the CPU, so the backend must be 'Interpreter' or 'CPU', not {name!r}"
        )
    return name


def kinds_in(kinds: Any) -> frozenset[str]:
    if isinstance(kinds, str) or not all(isinstance(kind, str) and "::" in kind for kind in kinds):
        raise ValueError(
            f"expected a list of qualified kinds, such as ['aten::add'], not {kinds!r}"
        )
    return frozenset(kinds)

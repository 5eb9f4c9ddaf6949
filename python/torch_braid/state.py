"""What holds for the whole process: the executor's pass, the counters and the op table."""

from collections.abc import Iterator
from contextlib import contextmanager

from typing_extensions import Unpack

from torch_braid._native import _C
from torch_braid.options import Options, settings_from


def enable(**options: Unpack[Options]) -> None:
    """Makes TorchScript's executor fuse every graph that it optimises from now on."""
    _C.set_executor_pass(settings_from(options))


def disable() -> None:
    """Undoes `enable`. What has been fused stays fused."""
    _C.set_executor_pass(None)


@contextmanager
def enabled(**options: Unpack[Options]) -> Iterator[None]:
    """`enable` for the length of a `with` block, after which the earlier state returns."""
    earlier = _C.set_executor_pass(settings_from(options))
    try:
        yield
    finally:
        _C.set_executor_pass(earlier)


def stats() -> dict[str, int]:
    """Counts since the last `reset_stats`, such as `kernel_launches` and `fallback_ops`."""
    return _C.stats()


def reset_stats() -> None:
    _C.reset_stats()


def supported_kinds() -> list[str]:
    """Every kind of node that can be fused, such as "aten::add"."""
    return _C.table_contents()["supported_kinds"]

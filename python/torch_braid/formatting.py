"""Plain-text figures and tables."""

from collections.abc import Callable, Sequence


def format_seconds(seconds: float | None) -> str:
    """Three significant digits in the nearest unit, or a dash."""
    if seconds is None:
        return "-"
    for unit, scale in (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def format_table(
    rows: Sequence[Sequence[str]], align: Callable[[str, int], str] = str.rjust
) -> str:
    """Aligns the first column to the left and, by default, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(align, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def summarize_error(error: BaseException) -> str:
    """One line for an exception. TorchScript puts the cause last, below its own traceback."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if not lines:
        return type(error).__name__
    return lines[-1] if "TorchScript" in lines[0] and "failed" in lines[0] else lines[0]

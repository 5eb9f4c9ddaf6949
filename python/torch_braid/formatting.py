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


def format_share(share: float) -> str:
    """A whole percentage that shows neither nothing nor everything unless it is so."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def format_source(source: str) -> str:
    """A library's file goes by its path inside the package."""
    return source.rpartition("site-packages/")[2]


def format_count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_listing(items: Sequence[str], most: int) -> str:
    more = len(items) - most
    return ", ".join(items[:most]) + (f" and {more} more" if more > 0 else "")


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

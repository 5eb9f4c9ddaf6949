"""Tells whether this build and the baseline differ in speed by more than the noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

BASELINE = "baseline"  # its name among the contestants
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Comparison:
    """The baseline's time over this build's, and a confidence interval for that ratio."""

    ratio: float
    low: float
    high: float

    @property
    def is_slower(self) -> bool:
        return self.high < 1


def compare(own: Sequence[float], baseline: Sequence[float]) -> Comparison | None:
    """Takes the times of the same rounds. A ratio within a round leaves out the machine's drift."""
    if not own or not baseline:
        return None
    ratios = sorted(theirs / ours for ours, theirs in zip(own, baseline, strict=True))
    # Each ratio falls below the true median as a coin falls heads, whatever their distribution.
    count = len(ratios)

    def chance_of_missing(dropped: int) -> float:
        return 2 * sum(math.comb(count, heads) for heads in range(dropped + 1)) / 2**count

    allowed = [n for n in range(count // 2) if chance_of_missing(n) <= 1 - _CONFIDENCE]
    dropped = max(allowed, default=0)
    return Comparison(statistics.median(ratios), ratios[dropped], ratios[-1 - dropped])

"""What the user could change, judging by where the time goes."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

from torch_braid._native import _C
from torch_braid.formatting import format_listing, format_share
from torch_braid.report import Report
from torch_braid.reporting.profile import Profile, Row

# The shares of the time from which a cause is worth a mention, and worth a trade in accuracy.
_NOTICEABLE = 0.03
_LARGE = 0.3
_WORTHWHILE_SPEEDUP = 1.5
_MOST_NAMED = 3
_FLOATS = ("f32", "bf16", "f16")


@dataclass(frozen=True)
class Advice:
    share: float  # of the time, that the change would bear on
    finding: str
    remedy: str


def advice_for(report: Report, profile: Profile) -> list[Advice]:
    """The most promising first. It is empty if nothing stands out."""
    advice = [
        *_on_work_outside_kernels(profile),
        *_on_precision(profile),
        *_on_calibration(report, profile),
        *_on_overhead(profile),
    ]
    return [*sorted(advice, key=lambda each: -each.share), *_on_threads(profile)]


def _on_work_outside_kernels(profile: Profile) -> Iterator[Advice]:
    causes: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in profile.rows:
        if row.runs_in != "kernel":
            causes[row.runs_in, row.reason].append(row)
    for (runs_in, reason), rows in causes.items():
        if (share := profile.share_of(rows)) < _NOTICEABLE:
            continue
        work = format_listing(list(dict.fromkeys(row.work for row in rows)), _MOST_NAMED)
        place = f" ({rows[0].source})" if rows[0].source else ""
        cause = reason if reason.startswith(work) else f"for {work}, {reason}"
        finding = f"{format_share(share)} of the time goes in {runs_in}: {cause}{place}."
        yield Advice(share, finding, _remedy_for(runs_in, reason))


def _remedy_for(runs_in: str, reason: str) -> str:
    if "grad" in reason:
        return "Call the model under torch.no_grad(), or train it through torch.compile."
    if "option" in reason or "_index" in reason or "_group_size" in reason:
        return "Leave that option out."
    if "dtype" in reason:
        return "Use a real dtype there, such as float32."
    if runs_in == "Python":
        return "Move that step out of the module, or its tensor work into a submodule."
    return "Use ops from torch_braid.supported_kinds() there, or give this step less data."


def _on_precision(profile: Profile) -> Iterator[Advice]:
    def share_of(dtypes: Container[str], bound: str | None = None) -> float:
        rows = (row for row in profile.rows if row.weights in dtypes)
        return profile.share_of(row for row in rows if bound in (None, row.bound))

    if (share := share_of(["f64"])) >= _LARGE:
        finding = f"{format_share(share)} of the time goes in float64 products."
        yield Advice(share, finding, "In float32 they take half the time: call model.float().")
    if (share := share_of(_FLOATS, "weights")) >= _LARGE:
        yield Advice(
            share,
            f"{format_share(share)} of the time goes in products, at the pace of reading weights.",
            'With precision="int8" or "int4" there are fewer bytes to read, at some loss of '
            "accuracy. A larger batch reads them once for all its inputs.",
        )
    speedup = _C.int8_speedup()
    if (share := share_of(_FLOATS, "arithmetic")) >= _LARGE and speedup >= _WORTHWHILE_SPEEDUP:
        yield Advice(
            share,
            f"{format_share(share)} of the time goes in products, at the pace of arithmetic.",
            f'Try precision="int8": this CPU multiplies bytes up to {speedup:.2g} times as fast as '
            "float32. The report then shows what each layer loses.",
        )


def _on_calibration(report: Report, profile: Profile) -> Iterator[Advice]:
    is_uncalibrated = any(layer.inputs == "as they come" for layer in report.layers)
    share = profile.share_of(row for row in profile.rows if "conv" in row.work and row.weights)
    if is_uncalibrated and share >= _LARGE:
        finding = "The convolutions find their inputs' ranges on every call."
        yield Advice(share, finding, "Give a dozen real inputs as calibration, to fix the scales.")


def _on_overhead(profile: Profile) -> Iterator[Advice]:
    if (share := profile.shares["between"]) >= _LARGE:
        yield Advice(
            share,
            f"{format_share(share)} of the time goes between the kernels and ops, in the call "
            "itself and in TorchScript's interpreter.",
            "That does not grow with the tensors, so give each call a larger batch.",
        )


def _on_threads(profile: Profile) -> Iterator[Advice]:
    cpus, share = len(os.sched_getaffinity(0)), profile.shares["kernel"]
    # Two CPUs may be one core, and torch's default is a thread for each core.
    if profile.threads < cpus // 2 and share >= _LARGE:
        finding = f"The call uses {profile.threads} of this machine's {cpus} CPUs."
        yield Advice(share, finding, "If the others are free, raise the number of threads.")

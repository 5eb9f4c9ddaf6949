"""The sentences that the text and the page share."""

from torch_braid.formatting import format_count, format_seconds, format_share
from torch_braid.report import Report
from torch_braid.reporting import limits
from torch_braid.reporting.profile import Profile, Row

PLACES = {
    "kernel": "in Braid's kernels",
    "PyTorch": "in PyTorch's own ops",
    "Python": "in modules that run in Python",
    "between": "between them",
}
NOTHING_TO_CHANGE = "Nothing stands out."


def headline(profile: Profile) -> str:
    share = profile.shares["kernel"]
    kernels = f"{format_share(share)} of it is in Braid's kernels" if share else "no kernel runs"
    threads = format_count(profile.threads, "thread")
    return f"A call takes {format_seconds(profile.seconds)} on {threads}, and {kernels}."


def limit_sentence(profile: Profile) -> str:
    if (share := profile.share_of_limit) is None:
        return ""
    peak = limits.peak_flops(profile.threads) / 1e9
    return (
        f"The kernels reach {format_share(share)} of this machine's limit, set by its arithmetic "
        f"({peak:.0f} GFLOP/s) and memory."
    )


def counts(report: Report) -> str:
    groups = format_count(len(report.groups), "group")
    return f"{groups}, {format_count(len(report.kernels), 'kernel')}, {len(report.unfused)} unfused"


def layer_name(layer: str) -> str:
    return layer or "(model)"


def limit_cell(row: Row) -> str:
    share = row.share_of_limit
    return f"runs in {row.runs_in}" if share is None else f"{format_share(share)} of {row.bound}"

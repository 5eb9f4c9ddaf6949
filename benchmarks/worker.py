"""Runs the baseline for baseline.py, under the Python of the other checkout."""

import os
import pickle
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import torch_braid.racing

# Only the compiler is the other build's. The workloads and the referee are this checkout's.
torch_braid.racing.__path__ = [str(Path(__file__).parent.parent / "python/torch_braid/racing")]

from benchmarks import serving, subjects
from torch_braid.formatting import summarize_error
from torch_braid.racing.race import Score, enter
from torch_braid.racing.timing import wait_for_idle_threads, without_garbage_collection


class Worker:
    def make(self, name: str, directory: Path) -> None:
        vars(self).clear()  # frees the last model first
        subjects.forget_compiled_code()
        self.subject = subjects.make_subject(subjects.find_workload(name), directory)
        subjects.make_source(self.subject)

    def enter(self, expected: Sequence[torch.Tensor]) -> tuple[Score, bool]:
        entry = enter("braid", self.subject, expected)
        self.calls = entry.calls
        return entry.score, bool(entry.calls)

    @torch.no_grad()
    @without_garbage_collection()
    def time_round(self, seconds: float) -> float:
        return self.calls[0].time_round(seconds)

    def serve(self, *arguments: Any) -> Any:
        return serving.serve(self.calls[0], *arguments)


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(sys.argv[1]))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    print(f"The baseline is {Path(torch_braid.__file__).parent}.", file=sys.stderr)
    worker = Worker()
    while sys.stdin.buffer.peek():
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = getattr(worker, method)(*arguments)
        except Exception as error:
            reply = RuntimeError(summarize_error(error))
        wait_for_idle_threads()  # the other process cannot see this one's threads spin
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()

"""Another build of Braid as a contestant. A process holds one build, so it runs in a worker."""

import pickle
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.workload import Inputs
from torch_braid.racing.race import Entry


class Baseline:
    """Each method calls the one of the same name in worker.py."""

    def __init__(self, checkout: Path) -> None:
        python = checkout.absolute() / ".venv" / "bin" / "python"
        self._worker = subprocess.Popen(
            [python, "-m", "benchmarks.worker", str(torch.get_num_threads())],
            cwd=Path(__file__).parent.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def close(self) -> None:
        self._worker.communicate()

    def start_making(self, name: str, directory: Path) -> None:
        """Has the worker make a workload's model, while this process makes its own."""
        self._send("make", name, directory)

    def finish_making(self) -> None:
        self._receive()

    def enter(self, expected: Sequence[torch.Tensor]) -> Entry:
        score, is_ready = self._call("enter", expected)
        return Entry(score, [self] if is_ready else [])

    def time_round(self, seconds: float) -> float:
        return self._call("time_round", seconds)

    def serve(self, earlier: Inputs, requests: Sequence[Inputs], repeats: bool) -> Any:
        return self._call("serve", earlier, requests, repeats)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._send(method, *arguments)
        return self._receive()

    def _send(self, *message: Any) -> None:
        pickle.dump(message, self._worker.stdin)
        self._worker.stdin.flush()

    def _receive(self) -> Any:
        try:
            reply = pickle.load(self._worker.stdout)
        except EOFError:
            raise SystemExit(f"The baseline ended with status {self._worker.wait()}.") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

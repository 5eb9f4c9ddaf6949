"""Races the contestants on traffic: requests whose shapes never repeat, each timed once."""

import contextlib
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import torch_braid
from benchmarks.comparison import BASELINE
from benchmarks.workload import Inputs, Traffic
from torch_braid.formatting import summarize_error
from torch_braid.racing.race import Entry, check_answer, flatten_outputs
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import Call, wait_for_idle_threads, without_garbage_collection

NEW_SIZE_TARGET = 1.15  # for the time of a new size over that of the same call repeated
WARM_UP_REQUESTS = 16
_REQUESTS_A_ROUND = 8  # a tenth of a second for a model of 12 ms, as in the other suites
_WARM_UP_ROUNDS = WARM_UP_REQUESTS // _REQUESTS_A_ROUND


@dataclass
class Round:
    seconds: list[float]
    repeated_seconds: list[float]
    plans: int


@dataclass
class Latency:
    median: float
    tail: float  # the 99.9th percentile
    new_over_repeated: float | None  # this and the plans are for Braid's builds alone
    warm_up_plans: int
    later_plans: int


def tail(seconds: Sequence[float]) -> float:
    """The 99.9th percentile by nearest rank, which is the longest of fewer than 1,000."""
    return sorted(seconds)[math.ceil(len(seconds) * 999 / 1000) - 1]


@torch.no_grad()
@without_garbage_collection()
def serve(
    call: Call, earlier: Inputs, requests: Sequence[Inputs], repeats: bool
) -> tuple[Round, Any]:
    """Times each request, and with `repeats` the same call again. Also gives the last answer."""
    calls = [call.on(request) for request in requests]
    call.on(earlier)()  # wakes the threads and refills the caches, with sizes that are not new
    plans = torch_braid.stats()["plans_built"]
    seconds, repeated_seconds = [], []
    for each in calls:
        seconds.append(each.mean_seconds(1))
        if repeats:
            repeated_seconds.append(each.mean_seconds(1))
    plans = torch_braid.stats()["plans_built"] - plans
    return Round(seconds, repeated_seconds, plans), calls[-1]()


@dataclass(eq=False)
class _Server:
    """One set-up of a contestant."""

    name: str
    serve: Callable[[Inputs, Sequence[Inputs], bool], tuple[Round, Any]]
    rounds: list[Round] = field(default_factory=list)
    failure: str | None = None


@contextlib.contextmanager
def _noting_failure(server: _Server) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a peer may fail in any way, and the race goes on without it
        server.failure = summarize_error(error)


def _in_rounds(requests: Iterator[Inputs]) -> Iterator[list[Inputs]]:
    while some := list(itertools.islice(requests, _REQUESTS_A_ROUND)):
        yield some


def _timed_seconds(rounds: Sequence[Round]) -> float:
    return sum(sum(each.seconds) for each in rounds[_WARM_UP_ROUNDS:])


def _record(rounds: Sequence[Round], entry: Entry) -> Latency:
    warm_up, timed = rounds[:_WARM_UP_ROUNDS], rounds[_WARM_UP_ROUNDS:]
    seconds = [time for each in timed for time in each.seconds]
    repeated = sum(time for each in timed for time in each.repeated_seconds)
    entry.score.seconds = statistics.mean(seconds)  # a median would hide the stalls for planning
    entry.score.rounds = [statistics.mean(each.seconds) for each in timed]
    return Latency(
        statistics.median(seconds),
        tail(seconds),
        sum(seconds) / repeated if repeated else None,
        *(sum(each.plans for each in part) for part in (warm_up, timed)),
    )


@torch.no_grad()
def race_traffic(
    entries: Mapping[str, Entry], subject: Subject, traffic: Traffic, count: int
) -> dict[str, Latency]:
    """Fills in the entries' scores. Every set-up serves every request, and the fastest counts."""
    servers = [
        _Server(name, call.serve if name == BASELINE else functools.partial(serve, call))
        for name, entry in entries.items()
        for call in entry.calls
    ]
    failures = {}
    earlier = subject.inputs
    torch.manual_seed(0)
    for requests in _in_rounds(traffic.make_requests(WARM_UP_REQUESTS + count)):
        answers = {}
        servers.reverse()
        for server in servers:
            wait_for_idle_threads()
            with _noting_failure(server):
                repeats = server.name in ("braid", BASELINE)
                times, answers[server] = server.serve(earlier, requests, repeats)
                server.rounds.append(times)
        # Only now, or eager would have met that shape before its turn.
        expected = flatten_outputs(subject.model(*requests[-1]))
        for server, answer in answers.items():
            with _noting_failure(server):
                check_answer(answer, expected)
        failures |= {server.name: server.failure for server in servers if server.failure}
        servers = [server for server in servers if not server.failure]
        earlier = requests[-1]

    latencies = {}
    for name, entry in entries.items():
        if finished := [server.rounds for server in servers if server.name == name]:
            latencies[name] = _record(min(finished, key=_timed_seconds), entry)
        elif name in failures:
            entry.score.note = failures[name]
    return latencies

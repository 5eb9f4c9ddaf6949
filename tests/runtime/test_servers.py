"""One model under a server's load: threads, forks, modes, failures and time."""

import gc
import itertools
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

import torch_braid
from checks import fused
from torch_braid import torchscript


def score(x, y):
    return (x * y + 1).softmax(-1), (x - y).sum(0)


def serve(program, rows, columns=33):
    x, y = torch.randn(2, rows, columns)
    torch.testing.assert_close(program(x, y), score(x, y), rtol=1e-4, atol=1e-4)


def run_script(source):
    """In a process of its own, which must end cleanly and say nothing."""
    prelude = "import os, threading, torch, torch_braid\nfrom test_servers import *\n"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (finished.returncode, finished.stderr) == (0, "")


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def test_eight_threads_share_a_model_from_its_first_compile():
    program, start = fused(score, mode="script"), threading.Barrier(8)

    def work(thread):
        start.wait()
        for call in range(40):
            serve(program, (1, 7, 12, 600)[(thread + call) % 4])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    counts = torch_braid.stats()
    assert (counts["group_calls"], counts["plans_built"], counts["fallback_ops"]) == (320, 4, 0)


def test_forked_workers_serve_and_compile_while_the_parent_is_busy():
    run_script("""
        torch.set_num_threads(1)  # as eager needs: OpenMP's threads do not survive a fork
        program, stop = fused(score, mode="script"), threading.Event()
        serve(program, 3)

        def keep_compiling():
            x = torch.ones(1000, 1000)
            for size in range(2, 1000):
                if not stop.is_set():
                    program(x[:size, :size], x[:size, :size])

        busy = threading.Thread(target=keep_compiling)
        busy.start()
        for worker in range(6):
            if (child := os.fork()) == 0:
                serve(program, 3)
                serve(program, 5, 100 + worker)
                os._exit(torch_braid.stats()["fallback_ops"])
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        busy.join()
    """)


def test_inference_mode_comes_and_goes():
    def f(x, state):
        return state.add_(x) * 2

    program, x = fused(f, mode="script"), torch.ones(5)
    assert not program(x, torch.zeros(5)).is_inference()
    with torch.inference_mode():
        state = torch.zeros(5)
        assert program(x, state).is_inference()
    assert not program(state, torch.zeros(5)).is_inference()
    assert torch_braid.stats()["fallback_ops"] == 0
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        program(x, state)


def test_autocast_comes_and_goes():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(16, 24)

        def forward(self, x):
            y = self.linear(x).relu()
            return y * 2, (y[:, :3] + 1).prod(1), torch.cat([y, x], 1)

    model, x = Block(), torch.randn(5, 16)
    program = fused(model, x)
    for dtype in (None, torch.bfloat16, torch.float16, None):
        with torch.no_grad(), torch.autocast("cpu", dtype, enabled=dtype is not None):
            torch.testing.assert_close(program(x), model(x), rtol=2e-2, atol=2e-2)
    assert torch_braid.stats()["fallback_ops"] == 0


def test_the_thread_count_changes_between_calls():
    program, before = fused(score, mode="script"), torch.get_num_threads()
    try:
        for threads in (1, 3, 2, 1):
            torch.set_num_threads(threads)
            serve(program, 2000, 65)
    finally:
        torch.set_num_threads(before)
    assert torch_braid.stats()["fallback_ops"] == 0


def test_the_same_call_gives_the_same_bits():
    program, (x, y) = fused(score, mode="script"), torch.randn(2, 3000, 70)
    first = program(x, y)
    for _ in range(10):
        assert all(map(torch.equal, program(x, y), first))


def test_work_on_weights_follows_the_setting_for_denormals():
    tiny, x = torch.full((64,), 1e-30), torch.full((64,), 1e30)

    def f(x):
        return x * (tiny * 1e-10)

    program = fused(f, x, strict=True)
    try:
        for flushes in (False, True, False):
            torch.set_flush_denormal(flushes)
            assert torch.equal(program(x), f(x))
    finally:
        torch.set_flush_denormal(False)


def test_an_unfrozen_parameter_is_read_afresh():
    model, x = nn.Sequential(nn.Linear(20, 30), nn.LayerNorm(30)), torch.randn(4, 20)
    program = fused(model, x)
    with torch.no_grad():
        program(x)
        for twin in (model, program):
            for parameter in twin.parameters():
                parameter.data.mul_(-2).add_(0.5)
        torch.testing.assert_close(program(x), model(x))
    assert torch_braid.stats()["fallback_ops"] == 0


def test_a_failed_allocation_raises_and_the_model_lives_on():
    def f(x, rows: int):
        return x.expand(rows, -1) + 1

    program, x = fused(f, mode="script"), torch.randn(1, 1024)
    with pytest.raises(RuntimeError, match="allocate"):
        program(x, 2**40)
    torch.testing.assert_close(program(x, 3), f(x, 3))


def test_results_that_are_still_held_are_never_reused():
    program, x = fused(lambda x: x + 1, torch.zeros(1)), torch.zeros(100_000)
    held = [program(x + call) for call in range(100)][::3]
    for _ in range(100):
        program(x)
    assert [result.unique().item() for result in held] == list(range(1, 101, 3))


def test_the_plan_cache_is_bounded_and_keeps_what_is_in_use():
    def f(x):
        return x + 1

    program = fused(f, mode="script")
    shapes = list(itertools.product([2, 9, 40], *[[1, 2, 3, 4]] * 4))[:300]  # each has its own plan
    for shape in shapes[1:]:
        assert program(torch.ones(shape)).unique() == 2
        program(torch.ones(shapes[0]))
    assert torch_braid.stats()["plans_built"] == 300
    program(torch.ones(shapes[1]))
    assert torch_braid.stats()["plans_built"] == 301


@pytest.mark.parametrize("calls", [50_000, pytest.param(1_000_000, marks=pytest.mark.soak)])
@pytest.mark.measures_memory
def test_calls_leave_memory_flat(calls):
    program, (x, y) = fused(score, mode="script"), torch.randn(2, 4, 40)
    program(x, y)
    before = resident_megabytes()
    for _ in range(calls):
        program(x, y)
    assert resident_megabytes() - before < 2


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(512, width))

    def forward(self, x):
        return (x @ self.weight).tanh()


@pytest.mark.parametrize("models", [40, pytest.param(1000, marks=pytest.mark.soak)])
@pytest.mark.measures_memory
def test_dropped_models_leave_memory_flat(models):
    # Scripted, because torch keeps the classes of every module that it traces.
    def make_and_drop(count):
        for index in range(count):
            torch_braid.compile(torchscript.script(Layer(512 + index)).eval(), (x,))(x)

    x = torch.randn(2, 512)
    make_and_drop(10)
    before = resident_megabytes()
    make_and_drop(models)  # Each holds 2 MB or more, counting its packed weights.
    assert resident_megabytes() - before < 30

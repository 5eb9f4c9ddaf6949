"""The report's answer: layers, shapes, times, limits and advice."""

import io
import os
import time

import pytest
import torch
from torch import nn

import torch_braid
from torch_braid import explain, torchscript
from torch_braid._native import _C
from torch_braid.report import Kernel, Report, Unfused
from torch_braid.reporting import limits
from torch_braid.reporting.advice import advice_for
from torch_braid.reporting.profile import layer_label, profile_of


class Gamma(nn.Module):
    def forward(self, x):
        return x.lgamma()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.gamma = nn.Linear(32, 64), nn.Linear(32, 64), Gamma()
        self.down = nn.Linear(64, 32)

    def forward(self, x):
        return self.down(self.gamma(self.gate(x) * self.up(x)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.norm = nn.Sequential(Block(), Block()), nn.LayerNorm(32)

    def forward(self, x):
        return self.norm(self.blocks(x))


def reloaded(module):
    file = io.BytesIO()
    torchscript.save(module, file)
    return torchscript.load(io.BytesIO(file.getvalue()))


FORMS = {
    "module": lambda model, x: model,
    "scripted": lambda model, x: torchscript.script(model),
    "loaded": lambda model, x: reloaded(torchscript.trace(model, x)),
    "exported": lambda model, x: torch.export.export(model, (x,)),
    "accelerated": lambda model, x: torch_braid.accelerate(model),
}


@pytest.mark.parametrize("form", FORMS)
def test_work_is_named_by_its_layers_and_shapes(form):
    x = torch.randn(5, 32)
    report = explain(FORMS[form](Net().eval(), x), x)
    kernels = {tuple(kernel.layers): kernel for kernel in report.kernels}
    down = kernels["blocks.1.down",]
    assert (down.input_shape, down.output_shapes) == ([5, 64], [[5, 32]])
    assert down.flops == 2 * 5 * 64 * 32 and down.weights == "f32"
    assert down.weight_bytes == 4 * 64 * 32 and down.bytes == 4 * (64 * 32 + 5 * 64 + 5 * 32)
    assert kernels["norm",].flops == 0
    ran = [(x.layer, x.calls, x.input_shape, x.output_shape) for x in report.unfused if x.seconds]
    assert ran == [(f"blocks.{i}.gamma", 1, [5, 64], [5, 64]) for i in range(2)]
    assert sum(x.seconds for x in report.kernels + report.unfused) < report.seconds

    rows = {row.layer: (row.count, row.shapes, row.runs_in) for row in profile_of(report).rows}
    assert rows["blocks.*.{gate,up}"] == (2, "5x32 -> 5x64", "kernel")
    assert rows["blocks.*.gamma"] == (2, "5x64", "PyTorch")


def test_shapes_are_those_of_the_call_and_not_of_the_plan():
    compiled = torch_braid.compile(nn.Sequential(nn.Conv2d(8, 16, 1)), torch.randn(1, 8, 10, 10))
    compiled(torch.randn(1, 8, 10, 10))
    (kernel,) = explain(compiled, torch.randn(1, 8, 12, 20)).kernels
    assert kernel.output_shapes == [[1, 16, 12, 20]] and kernel.flops == 2 * 8 * 16 * 12 * 20


def test_a_bag_costs_only_the_rows_that_it_reads():
    report = explain(nn.EmbeddingBag(1000, 32, mode="sum"), torch.randint(1000, (3, 5)))
    assert max(kernel.weight_bytes for kernel in report.kernels) == 4 * 3 * 5 * 32


def test_a_module_in_python_gets_only_its_own_time():
    class Slow(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 4)

        def forward(self, x):
            time.sleep(0.02)
            return self.inner(x)

    report = explain(torch_braid.accelerate(nn.Sequential(Slow())), torch.ones(4))
    outer, slow = report.unfused
    assert slow.layer == "0" and outer.seconds < 0.02 <= slow.seconds
    assert [kernel.layers for kernel in report.kernels] == [["0.inner"]]
    assert "in Python: for Slow" in str(report)


def test_work_on_numbers_takes_no_row():
    def program(x, steps: int):
        while steps % 7 > 0:
            x, steps = x.lgamma(), steps - 1
        return x * 2

    report = explain(torchscript.script(program), (torch.ones(9), 3))
    assert len(report.unfused) > 3
    assert [(x.kind, x.calls) for x in report.unfused if x.calls] == [("aten::lgamma", 3)]
    assert {row.work for row in profile_of(report).rows} == {"aten::lgamma", "mul"}


@pytest.mark.filterwarnings("ignore:Braid runs no kernel")
def test_a_group_that_falls_back_gets_the_time_of_all_its_ops():
    report = explain(lambda x: (x * 2).tanh(), torch.ones(1 << 16, dtype=torch.complex64))
    (entry,) = report.unfused
    assert entry.is_whole_group and entry.calls == 2
    assert "no kernel runs" in str(report) and "for all of group 0, dtype Complex" in str(report)


@pytest.fixture
def known_machine(monkeypatch):
    monkeypatch.setattr(limits, "peak_flops", lambda threads: 100e9)
    monkeypatch.setattr(limits, "bandwidth", lambda size, threads: 10e9 if size > 1e7 else 100e9)
    monkeypatch.setattr(_C, "int8_speedup", lambda: 3.0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def product(layer, seconds, flops, weight_bytes, weights="f32"):
    facts = {"flops": flops, "bytes": weight_bytes, "weight_bytes": weight_bytes}
    return Kernel("linear", [], [], 0, 0, 1, seconds, [], [], [layer], weights=weights, **facts)


def report_of(kernels, unfused=(), seconds=0):
    return Report(torch._C.Graph(), [], kernels, list(unfused), seconds=seconds, threads=1)


def test_the_slower_of_arithmetic_and_memory_is_the_limit(known_machine):
    kernels = [product("a", 0.04, 1e9, 1e6), product("b", 0.02, 1e6, 1e8)]
    profile = profile_of(report_of(kernels, seconds=0.1))
    assert [(row.bound, row.share_of_limit) for row in profile.rows] == [
        ("arithmetic", pytest.approx(0.25)),
        ("weights", pytest.approx(0.5)),
    ]
    assert profile.shares == pytest.approx(
        {"kernel": 0.6, "PyTorch": 0, "Python": 0, "between": 0.4}
    )


def test_a_part_that_takes_most_of_the_time_is_broken_down(known_machine):
    layers = {"body.0.mlp.up": 3, "body.1.mlp.up": 2, "body.0.attention": 4, "head.out": 1}
    profile = profile_of(report_of([product(x, seconds, 0, 0) for x, seconds in layers.items()]))
    assert profile.parts == {"body.*.mlp": 5, "body.*.attention": 4, "head": 1}


def test_a_kernel_that_serves_several_blocks_has_a_short_label():
    layers = [f"blocks.{i}.cross.{name}" for i in range(9) for name in "kv"]
    assert layer_label(layers) == "blocks.*.cross.{k,v}"
    assert layer_label(["0", "1"]) == "{0,1}"


BLOCKED = Unfused("aten::erf", "its kind is in the option block", "", None, None, seconds=1)


@pytest.mark.parametrize(
    ("report", "remedy"),
    [
        (report_of([product("a", 1, 1e10, 0)]), "multiplies bytes up to 3 times"),
        (report_of([product("a", 1, 0, 1e9)]), "fewer bytes to read"),
        (report_of([product("a", 1, 1e10, 0, "f64")]), "model.float()"),
        (report_of([product("a", 1, 1e10, 0, "i8")], [BLOCKED]), "Leave that option out"),
        (report_of([product("a", 1, 1e10, 0, "i8")], seconds=2), "larger batch"),
        (report_of([product("a", 1, 1e10, 0, "i8")]), None),
    ],
    ids=range(6),
)
def test_advice_follows_from_where_the_time_goes(known_machine, report, remedy):
    remedies = [each.remedy for each in advice_for(report, profile_of(report))]
    assert [remedy in each for each in remedies] == ([True] if remedy else [])


def test_idle_cpus_are_pointed_out(known_machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert "uses 1 of this machine's 8 CPUs" in str(report_of([product("a", 1, 0, 0)]))


def test_long_tables_are_cut_short_unless_the_whole_is_asked_for(known_machine):
    report = report_of([product(f"layer_{i}", 1 + i, 0, 0) for i in range(30)])
    assert str(report).startswith("A call takes 465 s") and "and 18 more" in str(report)
    assert "layer_3 " not in str(report) and "layer_3 " in report.text(whole=True)


def test_the_limits_are_measured_in_the_right_units():
    assert 1e8 < _C.measure_flops(1) < 1e12
    assert 1e8 < _C.measure_bandwidth(1, 1) < 2e12

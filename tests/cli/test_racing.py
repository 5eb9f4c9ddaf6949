"""The benchmarks' referee, the benchmark command and the demo."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from benchmarks import endurance, publish, serving, tables
from benchmarks.chart import draw_chart
from benchmarks.comparison import compare
from benchmarks.results import Results, SuiteResult, WorkloadResult
from benchmarks.suites import traffic
from benchmarks.workload import Traffic
from torch_braid import demo
from torch_braid.racing import contestants
from torch_braid.racing.race import Score, enter, race, speedup
from torch_braid.racing.timing import QUICK, Call


@pytest.mark.parametrize("wrong", [torch.cos, lambda x: x.sin()[1:], lambda x: x.sin() / 0 * 0])
def test_a_wrong_answer_gets_no_time(wrong, tmp_path, monkeypatch):
    x = torch.randn(9)
    monkeypatch.setitem(contestants.CONTESTANTS, "wrong", lambda _: iter([Call(wrong, (x,))]))
    subject = contestants.Subject(lambda: torch.sin, (x,), tmp_path)
    scores = race({name: enter(name, subject, [x.sin()]) for name in ("eager", "wrong")}, QUICK)
    assert scores["eager"].seconds and scores["wrong"].seconds is None
    assert scores["wrong"].note.startswith("wrong answer")


def test_a_refused_export_is_a_note_and_prints_no_graph(tmp_path, capfd):
    x = torch.randn(9)
    subject = contestants.Subject(lambda: torch.special.airy_ai, (x,), tmp_path)
    entry = enter("onnxruntime", subject, [torch.special.airy_ai(x)])
    assert not entry.calls and "airy_ai" in entry.score.note
    assert "graph(" not in "".join(capfd.readouterr())


def test_the_ratio_is_to_the_best_peer():
    scores = {"braid": Score(2.0), "slow": Score(9.0), "best": Score(3.0), "failed": Score()}
    assert speedup(scores) == 1.5


def test_a_run_gives_json_a_table_and_a_chart(tmp_path):
    path = tmp_path / "results.json"
    options = ["--only", "two_branches_2x4", "--peers", "eager", "--quick", "--json", path]
    root = Path(__file__).parents[2]
    options += ["--baseline", root]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=root, check=True)
    (workload,) = json.loads(path.read_text())["suites"][0]["workloads"]
    braid, eager, baseline = workload["scores"].values()
    assert baseline["note"] is None and baseline["groups"] == braid["groups"] == 1
    assert len(baseline["rounds"]) == len(braid["rounds"]) == QUICK.rounds
    assert braid["note"] is None and workload["speedup"] == eager["seconds"] / braid["seconds"]

    (run,) = publish.load_runs([path])
    ratio = f"{workload['speedup']:.2f}x"
    assert f"| kernels | {ratio} |" in "".join(publish.summary(run))
    assert "1, was 1" in "".join(publish.details(run))
    assert ratio in ElementTree.fromstring(draw_chart(run.suites)).itertext()


def test_the_readme_shows_only_suites_of_real_models():
    def suite(name, peer_seconds):
        scores = {"braid": Score(1.0), "eager": Score(9.0), "openvino": Score(peer_seconds)}
        return SuiteResult(name, None, None, [WorkloadResult("net", scores)])

    machine = dict.fromkeys(
        ["cpu", "instruction_set", "threads", "torch", "gflops", "memory_gb_per_second"], 1
    )
    run = Results(machine, [suite("small_models", 8.0), suite("vision", 1.5)])
    _, table = publish.headline(run, {"forces": {"few": (1, 4), "many": (1, 1)}})
    assert table.splitlines()[2:] == [
        "| Image classifiers | 1.50x | 1.50x (net) | eager, OpenVINO |",
        "| Forces in a simulation | 2.00x | 1.00x (many) | TorchScript |",
    ]


def test_a_build_is_slower_only_beyond_the_noise():
    own = [1.0] * 15
    noisy = compare(own, [0.9] * 11 + [1.1] * 4)
    assert (noisy.ratio, noisy.high, noisy.is_slower) == (0.9, 1.1, False)
    assert compare(own, [0.9] * 12 + [1.1] * 3).is_slower

    scores = {
        "braid": Score(1.0, 1.0, groups=2, rounds=own),
        "baseline": Score(0.5, 3.0, groups=1, rounds=[0.5] * 15),
    }
    workload = WorkloadResult("net", scores)
    assert workload.speedup is None
    assert tables.baseline_verdict(
        [SuiteResult("vision", None, None, [workload])]
    ).splitlines() == [
        "Speed over the baseline: 0.50x on fixed shapes, and 3.00x to the first result.",
        "Slower beyond the noise: vision/net (0.50x).",
        "In more groups: vision/net.",
    ]


@pytest.mark.parametrize("workload", traffic.SUITE.workloads, ids=lambda workload: workload.name)
def test_no_shape_of_the_traffic_repeats_and_only_its_dynamic_axes_vary(workload):
    example = workload.make_inputs()
    requests = itertools.chain([example], workload.traffic.make_requests(100))
    shapes = [tuple(tensor.shape for tensor in request) for request in requests]
    assert len(set(shapes)) == 101
    for place, axes in zip(range(len(example)), workload.traffic.dynamic_axes, strict=True):
        columns = zip(*(each[place] for each in shapes))
        assert {axis for axis, sizes in enumerate(columns) if len(set(sizes)) > 1} == set(axes)


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino"])
def test_a_runtime_serves_new_sizes_and_a_peer_that_goes_wrong_is_dropped(
    peer, tmp_path, monkeypatch
):
    model, example = torch.nn.Linear(4, 3).eval(), (torch.randn(2, 4),)
    stale = Call(lambda x: model(x) * (len(x) < 20), example)
    monkeypatch.setitem(contestants.CONTESTANTS, "stale", lambda _: iter([stale]))
    requests = Traffic(lambda count: ((torch.randn(3 + n, 4),) for n in range(count)), [{0: "n"}])
    subject = contestants.Subject(lambda: model, example, tmp_path, dynamic_axes=[{0: "n"}])
    entries = {name: enter(name, subject, [model(*example)]) for name in ("braid", peer, "stale")}
    assert len(entries[peer].calls) == 2

    latencies = serving.race_traffic(entries, subject, requests, 8)
    assert set(latencies) == {"braid", peer} and entries[peer].score.seconds
    assert latencies["braid"].new_over_repeated > 0 and latencies[peer].new_over_repeated is None
    assert entries["stale"].score.note.startswith("wrong answer")


def test_the_tail_is_the_slowest_in_a_thousand():
    assert serving.tail(range(1, 257)) == 256 and serving.tail(range(1, 10_001)) == 9990


def test_the_long_run_follows_plans_and_memory():
    result = endurance.endure("traffic/graph_network", 20)
    assert result["shapes"] == [2, 5, 10, 20] and result["fallback_ops"] == 0
    assert (
        1 <= result["plans"][0] <= result["plans"][-1] and min(result["resident_bytes"]) > 1 << 20
    )
    assert endurance.endurance_rows({"graph": result})[0][0] == "after 2 / 5 / 10 / 20 shapes"


def test_the_demo_runs_each_model_on_kernels(capsys):
    demo.main()
    launches = re.findall(r"launches: (\d+), ops that fell back: 0", capsys.readouterr().out)
    assert launches[:2] == ["1", "1"] and int(launches[2]) > 1

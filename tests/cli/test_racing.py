"""The benchmarks' referee, the benchmark command and the demo."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from benchmarks import publish
from benchmarks.chart import draw_chart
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
    pytest.importorskip("onnxruntime")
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
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=root, check=True)
    (workload,) = json.loads(path.read_text())["suites"][0]["workloads"]
    braid, eager = workload["scores"].values()
    assert braid["note"] is None and workload["speedup"] == eager["seconds"] / braid["seconds"]

    (run,) = publish.load_runs([path])
    ratio = f"{workload['speedup']:.2f}x"
    assert f"| kernels | {ratio} |" in publish.headline(run)
    assert ratio in ElementTree.fromstring(draw_chart(run.suites)).itertext()


def test_the_demo_runs_each_model_on_kernels(capsys):
    demo.main()
    launches = re.findall(r"launches: (\d+), ops that fell back: 0", capsys.readouterr().out)
    assert launches[:2] == ["1", "1"] and int(launches[2]) > 1

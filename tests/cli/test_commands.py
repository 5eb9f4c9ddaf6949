import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import torch_braid
from torch_braid import torchscript
from torch_braid.cli.inputs import make_inputs
from torch_braid.cli.loading import load_model
from torch_braid.cli.main import main

INPUTS = ("float32[3,8]", "3x1")


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)

    def forward(self, x, gate):
        scores = self.norm(x).softmax(0)
        return torch.erfinv(scores - 0.5).mean(1, keepdim=True).tanh() * gate


@pytest.fixture(autouse=True)
def model_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torchscript.save(torchscript.script(Gated().eval()), "model.pt")


def test_explain_gives_groups_kernels_and_reasons(braid):
    report = json.loads(braid("explain", "model.pt", "--json", *INPUTS, "--block", "erfinv"))
    assert len(report["groups"]) == 2
    assert all(kernel["seconds"] > 0 for kernel in report["kernels"])
    assert [entry["kind"] for entry in report["unfused"]] == ["aten::erfinv"]
    table = braid("explain", "model.pt", *INPUTS, "--block", "erfinv")
    assert report["unfused"][0]["reason"] in table and report["kernels"][0]["name"] in table


def test_the_page_stands_alone_and_keeps_names_as_text(braid):
    name = "<img src=x onerror=alert(1)>.pt"
    os.rename("model.pt", name)
    kernels = json.loads(braid("explain", name, *INPUTS, "--json", "--html", "page.html"))[
        "kernels"
    ]
    page = Path("page.html").read_text()
    assert "&lt;img src=x" in page and not re.search("<img|<script|<link|https?:", page)
    assert page.count('class="row group') == len(kernels) > 0
    assert page.count("<path") >= len(kernels)


def test_the_page_opens_with_the_answer_and_leaves_out_work_on_numbers(braid):
    class Counting(Gated):
        def forward(self, x, steps: int):
            while steps % 7 > 0:
                x, steps = self.norm(x).lgamma(), steps - 1
            return x

    torchscript.save(torchscript.script(Counting()), "counting.pt")
    braid("explain", "counting.pt", "3x8", "2", "--html", "page.html")
    answer, steps = Path("page.html").read_text().split("Every step")
    assert re.search("(?s)of it is in Braid.*could change.*<b>norm</b>.*3×8.*% of ", answer)
    assert "aten::lgamma" in answer and steps.count('class="row unfused') == 1


def test_a_model_that_runs_no_kernel_gets_one_warning(capsys):
    assert main(["verify", "model.pt", *INPUTS, "--only", "lgamma"]) == 0
    assert re.fullmatch("braid: warning: Braid runs no kernel.*only.*\n", capsys.readouterr().err)


def test_a_compiled_file_runs_kernels_and_verifies(braid):
    braid("compile", "model.pt", "-o", "fused.pt")
    inputs = torch.randn(5, 8), torch.randn(5, 1)
    with torch.no_grad():
        torch.testing.assert_close(torchscript.load("fused.pt")(*inputs), Gated()(*inputs))
    assert torch_braid.stats()["kernel_launches"] > 0
    assert re.search("matches.*launches: [1-9].*fell back: 0", braid("verify", "fused.pt", *INPUTS))


def test_a_failed_compile_leaves_the_old_file(braid, monkeypatch):
    def save_half(module, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("fused.pt").write_text("old")
    monkeypatch.setattr(torchscript, "save", save_half)
    assert "No space left" in braid("compile", "model.pt", "-o", "fused.pt", status=2)
    assert Path("fused.pt").read_text() == "old" and sorted(os.listdir()) == [
        "fused.pt",
        "model.pt",
    ]


def test_verify_finds_a_planted_bug_and_saves_its_kernel(braid, monkeypatch):
    def compile_with_a_bug(model, *arguments, **options):
        """Takes each softmax over the wrong dimension."""
        model = compile(model, *arguments, only=())
        for node in model.graph.findAllNodes("aten::softmax"):
            with model.graph.insert_point_guard(node):
                node.replaceInput(1, model.graph.insertConstant(1))
        return compile(model, *arguments, **options)

    compile, explain = torch_braid.compile, torch_braid.explain
    source = torchscript.load("model.pt")
    monkeypatch.setattr(torch_braid, "compile", compile_with_a_bug)
    monkeypatch.setattr(torch_braid, "explain", lambda _, inputs: explain(source, inputs))
    output = braid("verify", "model.pt", *INPUTS, "--reproducer", "bug.pt", status=1)
    assert "The first wrong kernel" in output and "braid verify bug.pt bug.inputs.pt" in output
    kinds = {node.kind() for node in torchscript.load("bug.pt").graph.nodes()}
    assert "aten::softmax" in kinds and "aten::tanh" not in kinds
    braid("verify", "bug.pt", "bug.inputs.pt", status=1)
    monkeypatch.setattr(torch_braid, "compile", compile)
    braid("verify", "bug.pt", "bug.inputs.pt")


def test_an_export_archive_brings_its_own_inputs(braid):
    program = torch.export.export(Gated(), (torch.randn(3, 8),), {"gate": torch.randn(3, 1)})
    torch.export.save(program, "model.pt2")
    assert re.search("matches.*launches: [1-9]", braid("verify", "model.pt2"))
    assert "rejects these inputs" in braid("verify", "model.pt2", "4x8", "4x1", status=2)


def test_bench_times_braid_and_its_peers(braid):
    result = json.loads(braid("bench", "model.pt", *INPUTS, "--quick", "--json"))
    timed = {name for name, score in result["scores"].items() if score["seconds"]}
    assert {"braid", "torchscript"} <= timed and result["speedup"] > 0
    assert result["scores"]["braid"]["note"] is None


def test_info_names_the_versions_and_the_cache(braid):
    facts = json.loads(braid("info", "--json"))
    assert facts["torch"] == torch.__version__ and facts["llvm"].startswith("19.")
    assert facts["cache"].startswith("not used")


def test_every_kind_of_file_gives_the_same_inputs():
    x, gate = torch.randn(3, 8), torch.randn(3, 1)
    np.save("x.npy", np.asfortranarray(x.numpy().astype(">f4")))
    np.savez("named.npz", gate=gate, x=x)
    np.savez("numbered.npz", x, gate)
    torch.save((x, gate), "tuple.pt")
    safetensors.torch.save_file({"x": x, "gate": gate}, "named.safetensors")
    model = load_model(Path("model.pt"))
    for words in (
        "x.npy named.npz:gate",
        "named.npz",
        "numbered.npz",
        "tuple.pt",
        "named.safetensors",
    ):
        torch.testing.assert_close(make_inputs(words.split(), model, seed=0), (x, gate))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_pickled_code_is_not_run(braid):
    torch.save(MakesAFolder(), "code.pt")
    np.save("code.npy", np.array([MakesAFolder()]))
    assert "could run code" in braid("verify", "model.pt", "code.pt", status=2)
    assert "cannot read code.npy" in braid("verify", "model.pt", "code.npy", status=2)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("explain weights.pt 3x8", "a state dict"),
        ("explain model.onnx 3x8", "an ONNX file"),
        ("explain cut.pt 3x8", "damaged or incomplete"),
        ("explain missing.pt", "no file missing.pt"),
        ("explain model.pt 3x8", r"takes 2 inputs \(x, gate\), but got 1"),
        ("explain model.pt 3x8 3x1 3x1", "but got 3"),
        ("explain model.pt 3x7 3x1", "rejects these inputs.*normalized_shape"),
        ("explain model.pt weights.pt", "holds norm.weight, norm.bias but the model takes x, gate"),
        ("explain model.pt 3x8 3x1 --block sofmax", "aten::softmax"),
        ("explain model.pt 3x8 3x1 --threads 0", "whole number"),
        ("explain model.pt 3x8 3x1 --htm1", "unrecognized"),
        ("compile model.pt -o nowhere/fused.pt", "cannot write nowhere/fused.pt"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(braid, command, cause):
    torch.save(Gated().state_dict(), "weights.pt")
    Path("model.onnx").write_bytes(b"\x08\x09\x12\x07pytorch")
    Path("cut.pt").write_bytes(Path("model.pt").read_bytes()[:500])
    assert re.search(cause, braid(*command.split(), status=2))


def test_a_lower_precision_is_measured_in_every_command(braid):
    layers = nn.Sequential(nn.Conv2d(8, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 1)).eval()
    torchscript.save(torchscript.script(layers), "layers.pt")
    np.save("example.npy", np.random.default_rng(0).normal(size=(99, 8, 9, 9)).astype("float32"))
    lowered = ("layers.pt", "1x8x9x9", "--precision", "int8", "--calibration", "example.npy")

    out = braid("verify", *lowered)
    assert 0.1 < float(re.search(r"value 0: relative error ([\d.]+)%", out)[1]) < 3
    assert "Against float32" in out and "ops that fell back: 0" in out
    found = json.loads(braid("explain", *lowered, "--keep-float32", "2", "--json"))["layers"]
    assert [(x["weights"], x["inputs"]) for x in found] == [
        ("int8", "calibrated"),
        ("float32", "floats"),
    ]
    assert "relative error" in braid("bench", *lowered, "--quick", "--peers")
    braid("compile", *lowered, "-o", "int8.pt")
    assert "Against the unfused model" in braid("verify", "int8.pt", "1x8x9x9")
    assert "did you mean 'int8'" in braid("verify", "layers.pt", "--precision", "INT8", status=2)

"""What the command takes besides plain TorchScript, and what it says of the rest."""

import gzip
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from torch_braid import torchscript

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning"
)  # of the quicker ONNX exporter


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def save_tiny(kind, folder="tiny"):
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=1, **sizes, **TINY[kind])
    is_causal = kind == "llama"
    auto = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel
    model = auto.from_config(config).eval()
    model.save_pretrained(folder)
    return model


TINY = {
    "bert": {"vocab_size": 50, "max_position_embeddings": 24},
    "llama": {"vocab_size": 50, "num_key_value_heads": 2},
    "vit": {"image_size": 32},
    "t5": {"vocab_size": 50, "d_ff": 64},
}


@pytest.mark.parametrize(
    ("kind", "layer"),
    [("llama", "lm_head"), ("vit", "pooler.dense"), ("t5", "decoder.final_layer_norm")],
)
def test_a_hugging_face_folder_needs_no_inputs(braid, kind, layer):
    save_tiny(kind)
    report = json.loads(braid("explain", "tiny", "--json"))
    assert [layer] in [kernel["layers"] for kernel in report["kernels"]]


def test_a_compiled_hugging_face_model_takes_and_gives_the_same_names(braid):
    model = save_tiny("bert")
    braid("compile", "tiny", "int64[2,9]=0:50", "-o", "fused.pt")
    batch = {
        "input_ids": torch.randint(50, (3, 7)),
        "attention_mask": torch.ones(3, 7).tril(4).long(),
        "token_type_ids": torch.randint(2, (3, 7)),
    }
    with torch.no_grad():
        torch.testing.assert_close(torchscript.load("fused.pt")(**batch), dict(model(**batch)))
    np.savez("batch.npz", **batch)
    assert re.search("matches.*launches: [1-9]", braid("verify", "tiny", "batch.npz"))
    assert "rejects these inputs" in braid("verify", "tiny", "1x3x8x8", status=2)


def test_only_what_looks_like_a_name_is_asked_of_the_hub(braid, monkeypatch):
    import transformers

    def refuse(name, **options):
        asked.append((name, options["trust_remote_code"]))
        raise OSError(f"{name} is not a valid model identifier\nIf this is a private repository")

    asked = []
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", refuse)
    Path("models").mkdir()
    for path in ("bert", "models/bert", "other/model.pt", "a/b/c"):
        assert "there is no file" in braid("explain", path, status=2)
    assert "not a valid model identifier" in braid("explain", "owner/model-1.5B", status=2)
    assert asked == [("owner/model-1.5B", False)]


CUSTOM_OP = """
import torch

@torch.library.custom_op("shop::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3

triple.register_fake(torch.empty_like)

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.shop.triple(x + 1).tanh()

if __name__ == "__main__":
    from torch_braid import torchscript
    torchscript.save(torchscript.script(Model()), "model.pt")
    torch.export.save(torch.export.export(Model(), (torch.ones(4),)), "model.pt2")
"""


def test_a_module_registers_the_ops_that_a_model_lacks(braid):
    Path("shop_ops.py").write_text(CUSTOM_OP)
    subprocess.run([sys.executable, "shop_ops.py"], check=True)
    for model in ("model.pt", "model.pt2"):
        assert re.search("shop::triple.*--import", braid("verify", model, "4", status=2))
    assert "matches" in braid("verify", "model.pt", "4", "--import", "shop_ops.py")
    assert "shop::triple" in braid("explain", "model.pt2", "--import", "shop_ops")
    assert "No module named 'shop'" in braid("verify", "model.pt", "--import", "shop", status=2)


def test_a_library_registers_the_ops_that_a_model_lacks(braid):
    import torchvision

    class Suppress(nn.Module):
        def forward(self, boxes, scores):
            return torch.ops.torchvision.nms(boxes.abs(), scores.sigmoid(), 0.5)

    torchscript.save(torchscript.script(Suppress()), "model.pt")
    library = next(Path(torchvision.__file__).parent.glob("_C*.so"))
    command = [sys.executable, "-m", "torch_braid", "verify", "model.pt", "5x4", "5"]
    subprocess.run([*command, "--load-library", library], check=True)
    assert "invalid ELF" in braid("verify", "model.pt", "--load-library", "model.pt", status=2)


class Difference(nn.Module):
    def __init__(self, sign=1):
        super().__init__()
        self.sign = sign

    def forward(self, x, y):
        return (x - 2 * y).tanh() * self.sign


def export_onnx(model, names):
    inputs = torch.ones(3, 4), torch.ones(3, 4)
    torch.onnx.export(model, inputs, "given.onnx", input_names=names, dynamo=False)


def race_onnx(braid, peer="onnxruntime", **keywords):
    torchscript.save(torchscript.script(Difference()), "model.pt")
    options = "--onnx", "given.onnx", "--quick", "--json", "--peers", peer
    return braid("bench", "model.pt", "3x4", "3x4", *options, **keywords)


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino"])
def test_a_given_onnx_file_is_raced_with_its_inputs_matched_by_name(braid, peer):
    class Swapped(nn.Module):
        def forward(self, y, x):
            return Difference(sign=1.01)(x, y)

    export_onnx(Swapped(), ["y", "x"])
    score = json.loads(race_onnx(braid, peer))["scores"][peer]
    assert score["seconds"] > 0 and score["error"] == pytest.approx(0.01, rel=0.01)


def test_an_onnx_file_with_other_names_goes_by_position(braid):
    export_onnx(Difference(), ["a", "b"])
    assert json.loads(race_onnx(braid))["scores"]["onnxruntime"]["error"] < 1e-5


def test_an_onnx_file_that_cannot_be_raced_gets_one_line(braid):
    assert "there is no file given.onnx" in race_onnx(braid, status=2)
    export_onnx(Difference(sign=-1), ["x", "y"])
    assert "cannot race given.onnx: wrong answer" in race_onnx(braid, status=2)
    assert "among the peers" in race_onnx(braid, "torchscript", status=2)
    torch.save({}, "given.onnx")
    assert "is a state dict" in race_onnx(braid, status=2)


def write_zip(name, member):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr(member, "")


WRONG_FILES = {
    "empty.pt": (b"", "is empty; download"),
    "page.pt": (b"\n<!DOCTYPE html>", "is a web page; download"),
    "pointer.pt": (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    "llama.gguf": (b"GGUF\x03\0\0\0", "GGUF file.*PyTorch model"),
    "keras.h5": (b"\x89HDF\r\n", "HDF5"),
    "model.onnx": (b"\x08\x09\x12\x07pytorch", "ONNX file.*--onnx"),
    "model.tar.gz": (gzip.compress(b"model"), "unpack it"),
    "ops.so": (b"\x7fELF", "--load-library"),
    "model.py": (b"import torch", "Python source.*torch.export.save"),
    "notes.txt": (b"hello", "not a model; give a file from"),
    "x.npy": (lambda name: np.save(name, np.ones(2)), "NumPy array; give it after the model"),
    "x.npz": (lambda name: np.savez(name, np.ones(2)), "NumPy arrays; give it after the model"),
    "weights.pth": (lambda name: torch.save({}, name), "state dict.*torch.export.save"),
    "aoti.pt2": (lambda name: write_zip(name, "m/data/aotinductor/model/m.so"), "AOTInductor"),
    "w.safetensors": (lambda x: safetensors.torch.save_file({"w": torch.ones(1)}, x), "no graph"),
    "folder": (lambda name: Path(name).mkdir(), "folder with no config.json"),
}


@pytest.mark.parametrize("name", WRONG_FILES)
def test_a_wrong_file_gets_what_it_is_and_what_to_do(braid, name):
    contents, message = WRONG_FILES[name]
    contents(name) if callable(contents) else Path(name).write_bytes(contents)
    assert re.search(message, braid("explain", name, status=2))


def test_a_file_of_a_hugging_face_model_points_to_its_folder(braid):
    save_tiny("bert")
    for name in ("model.safetensors", "config.json"):
        assert re.search("give its folder, .*tiny$", braid("explain", f"tiny/{name}", status=2))
    assert "did you mean tiny?" in braid("explain", ".", status=2)
    Path("tiny/model.safetensors").write_bytes(b"cut")
    assert "cannot load tiny as a Hugging Face model" in braid("explain", "tiny", status=2)

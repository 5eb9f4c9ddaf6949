"""TorchScript programs as their makers ship them."""

import gc
import io

import pytest
import torch
import torchvision
from torch.testing import assert_close

import torch_braid
from torch_braid import torchscript


def test_silero_vad_hears_the_same_speech_after_its_source_is_freed(monkeypatch):
    monkeypatch.setattr(torch.jit, "load", torchscript.load, raising=False)  # torch 2.16 lacks it
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # which the import changes
    reference, compiled = load_silero_vad(), torch_braid.compile(load_silero_vad())
    gc.collect()
    file = io.BytesIO()
    torchscript.save(compiled, file)
    audio = torch.randn(2, 4000) * torch.linspace(0, 0.3, 4000)
    with torch.no_grad():
        expected = reference.audio_forward(audio, 16000)
        for model in (compiled, torchscript.load(io.BytesIO(file.getvalue()))):
            torch_braid.reset_stats()
            assert_close(model.audio_forward(audio, 16000), expected)
            assert torch_braid.stats()["kernel_launches"] > 0


@pytest.mark.filterwarnings("ignore:.*always returns a")
@pytest.mark.parametrize(
    "name", ["fasterrcnn_mobilenet_v3_large_320_fpn", "ssdlite320_mobilenet_v3_large"]
)
def test_a_scripted_detector_finds_the_same_boxes(name):
    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=3).double()
    images = [torch.rand(3, 120, 160, dtype=torch.float64) for _ in range(2)]
    # Untrained norms shrink the features to nothing, and every score would tie.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        batch = model.eval().transform(images)[0].tensors
        model.backbone.train()(batch)
        scripted = torchscript.script(model.eval())  # which rounds some sizes unlike eager
        _, expected = scripted(images[:1])
        _, found = torch_braid.compile(scripted)(images[:1])
    assert len(expected[0]["boxes"]) > 0
    assert_close(found, expected)
    assert torch_braid.stats()["kernel_launches"] > 0

import pytest
import torch
from torch import randn

import torch_braid
from checks import assert_agrees, check, fused
from torch_braid import torchscript


def spectrogram(x, window, length):
    return torch.stft(x, length, length // 4, window=window, return_complex=True)


@pytest.mark.every_target
@pytest.mark.parametrize(("length", "width"), [(400, 400), (512, 400), (45, 45)])
def test_magnitudes(length, width):
    def program(x, window):
        spectrum = torch.stft(x, length, length // 4, width, window, return_complex=True)
        return spectrum[..., :-1].abs()

    window = torch.hann_window(width)
    check(program, randn(2, 5000), window, also=[(randn(1, 9001), window)])


@pytest.mark.parametrize(
    "read", [torch.view_as_real, lambda z: z.real + z.imag, lambda z: z.flatten(0, 1).angle()]
)
def test_real_views(read):
    window = torch.hamming_window(64, dtype=torch.float64)

    def program(x):
        options = {"center": False, "normalized": True, "return_complex": True}
        return read(torch.stft(x, 64, 10, window=window, **options))

    check(program, randn(3, 700).double())


@pytest.mark.every_target
@pytest.mark.parametrize(("length", "hop"), [(400, 160), (16, 4), (45, 9), (512, 128)])
@pytest.mark.parametrize(
    "join",
    [torch.complex, torch.polar, lambda a, b: torch.view_as_complex(torch.stack([a, b], -1))],
)
def test_inverse(length, hop, join):
    window, bins = torch.hann_window(length), length // 2 + 1
    check(
        lambda a, b: torch.istft(join(a.abs(), b), length, hop, window=window) * 2,
        *randn(2, 3, bins, 20),
        also=[tuple(randn(2, bins, 75))],
    )


def test_windows_that_leave_a_gap_raise_as_in_eager():
    def program(a, window):
        return torch.istft(torch.complex(a, a), 16, 16, window=window)

    a = randn(9, 5)
    check(program, a, torch.ones(16), also=[(a, torch.hann_window(16))], raises=True)


def test_a_complex_result_stays_in_aten():
    def program(x):
        return spectrogram(x * 2, torch.ones(16), 16)

    check(program, randn(99), unfused=["aten::stft"])


@pytest.mark.parametrize("length", [257, 2048])
def test_a_long_or_prime_transform_stays_in_aten_and_its_magnitude_does_not(length):
    window = torch.hann_window(length)
    check(lambda x: spectrogram(x, window, length).abs(), randn(9999), unfused=["braid::stft"])


def test_a_saved_model_has_its_transforms_and_their_gradients(tmp_path):
    window = torch.hann_window(32)

    def program(x):
        return spectrogram(x, window, 32).abs().sum()

    x = randn(200)
    torchscript.save(fused(program, x, mode="compile"), tmp_path / "model.pt")
    loaded = torchscript.load(tmp_path / "model.pt")
    torch_braid.reset_stats()
    assert_agrees(loaded, program, x)
    assert torch_braid.stats()["fallback_ops"] == 0 < torch_braid.stats()["kernel_launches"]
    x.requires_grad_()
    gradients = (torch.autograd.grad(function(x), x) for function in (loaded, program))
    torch.testing.assert_close(*gradients)

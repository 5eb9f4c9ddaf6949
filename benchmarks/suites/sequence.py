"""Speech and audio. A streaming model takes one chunk and its state, and returns the new state."""

import torch
from torch import Tensor, nn, randn

from benchmarks.workload import Suite, Workload

_CHANNELS = 32
_DILATIONS = (1, 2, 4, 8, 16, 32, 64, 128)


class StreamingLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, 29)

    def forward(self, frames: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        features, (hidden, cell) = self.lstm(frames, (hidden, cell))
        return self.head(features).log_softmax(-1), hidden, cell


class StreamingWaveNet(nn.Module):
    """Gated, dilated, causal convolutions, as in an amplifier plug-in."""

    def __init__(self) -> None:
        super().__init__()
        self.widen = nn.Conv1d(1, _CHANNELS, 1)
        self.filters = nn.ModuleList(
            nn.Conv1d(_CHANNELS, 2 * _CHANNELS, 3, dilation=dilation) for dilation in _DILATIONS
        )
        self.mixers = nn.ModuleList(nn.Conv1d(_CHANNELS, _CHANNELS, 1) for _ in _DILATIONS)
        self.narrow = nn.Conv1d(_CHANNELS, 1, 1)

    def forward(self, samples: Tensor, *histories: Tensor) -> tuple[Tensor, ...]:
        x = self.widen(samples)
        kept = []
        for convolve, mix, history in zip(self.filters, self.mixers, histories, strict=True):
            window = torch.cat((history, x), dim=2)
            kept.append(window[:, :, -2 * convolve.dilation[0] :])
            signal, gate = convolve(window).chunk(2, dim=1)
            x = x + mix(signal.tanh() * gate.sigmoid())
        return self.narrow(x), *kept


class WhisperTinyEncoder(nn.Module):
    def __init__(self) -> None:
        from transformers import WhisperConfig
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        self.encoder = WhisperEncoder(WhisperConfig())  # the defaults are whisper-tiny's

    def forward(self, spectrogram: Tensor) -> Tensor:
        return self.encoder(spectrogram).last_hidden_state


def _frames_and_state() -> tuple[Tensor, ...]:
    return randn(1, 16, 80), randn(2, 1, 256), randn(2, 1, 256)


def _samples_and_histories() -> tuple[Tensor, ...]:
    return randn(1, 1, 256), *(randn(1, _CHANNELS, 2 * dilation) for dilation in _DILATIONS)


SUITE = Suite(
    "sequence",
    [
        Workload("streaming_lstm_16", StreamingLstm, _frames_and_state),
        Workload("streaming_wavenet_256", StreamingWaveNet, _samples_and_histories),
        Workload("whisper_tiny_encoder", WhisperTinyEncoder, lambda: (randn(1, 80, 3000),)),
    ],
    mean_target=1.25,
    floor_target=1.0,
)

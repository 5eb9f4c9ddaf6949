import pytest
import torch
from torch import nn, randn

from checks import check

LAYERS = {
    "lstm": lambda **options: nn.LSTM(5, 12, **options),
    "projected lstm": lambda **options: nn.LSTM(5, 12, proj_size=7, **options),
    "gru": lambda **options: nn.GRU(5, 12, **options),
    "tanh": lambda **options: nn.RNN(5, 12, **options),
    "relu": lambda **options: nn.RNN(5, 12, nonlinearity="relu", bias=False, **options),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", LAYERS)
def test_stacked_bidirectional_layers(name):
    layer = LAYERS[name](num_layers=2, bidirectional=True, batch_first=True).eval()
    check(layer, randn(3, 4, 5), mode="compile", also=[(randn(1, 6, 5),)])


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_state_is_passed_in_and_out(dtype):
    x, h, c = (randn(shape, dtype=dtype) for shape in [(4, 2, 5), (1, 2, 12), (1, 2, 12)])
    check(nn.LSTM(5, 12, dtype=dtype).eval(), x, (h, c), mode="compile")


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_cell(cell):
    state = (randn(3, 12), randn(3, 12)) if cell is nn.LSTMCell else randn(3, 12)
    check(cell(5, 12).eval(), randn(3, 5), state, mode="compile")


def test_a_sequence_too_long_to_write_out_falls_back():
    check(nn.RNN(1, 2).eval(), randn(8193, 1, 1), mode="compile", fallback=True)


def test_a_state_of_the_wrong_shape_raises():
    def gru(x, h, w_ih, w_hh):
        return torch.gru_cell(x, h, w_ih, w_hh)

    x, h, *weights = randn(3, 5), randn(3, 4), randn(12, 5), randn(12, 4)
    check(gru, x, h, *weights, mode="script", also=[(x, h[:2], *weights)], raises=True)

import pytest
import torch
from torch import nn, randn

import torch_braid
from checks import check, fused, unfused_kinds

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


def test_a_long_sequence_is_one_loop():
    check(nn.RNN(1, 2).eval(), randn(20_000, 1, 1), mode="compile")
    assert torch_braid.stats()["kernel_launches"] < 10


@pytest.mark.every_target
@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_one_plan_serves_many_lengths_and_batches(name):
    layer = LAYERS[name](bidirectional=True).eval()
    others = [(randn(length, 5 + length % 3, 5),) for length in (8, 13, 22, 31)]
    check(layer, randn(9, 6, 5), mode="compile", also=others)
    assert torch_braid.stats()["plans_built"] == 1


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, data, batch_sizes, state):
        sequence = nn.utils.rnn.PackedSequence(data, batch_sizes, None, None)
        outputs, last = self.layer(sequence, state)
        return outputs.data, last


@pytest.mark.parametrize("name", ["gru", "tanh"])
def test_packed_sequences(name):
    def inputs(*lengths):
        packed = nn.utils.rnn.pack_sequence([randn(length, 5) for length in lengths])
        return packed.data, packed.batch_sizes, randn(4, len(lengths), 12)

    model = Packed(LAYERS[name](num_layers=2, bidirectional=True)).eval()
    others = [inputs(9, 9, 2), inputs(12, 7, 7, 3, 1), inputs(1)]
    compiled = fused(model, mode="script")
    unfused = unfused_kinds(compiled.graph)  # the layer's checks, which read the first batch size
    assert not {"aten::gru", "aten::rnn_tanh"} & set(unfused)
    check(model, *inputs(6, 4, 1), mode="script", also=others, unfused=unfused)


def test_a_state_of_the_wrong_shape_raises():
    def gru(x, h, w_ih, w_hh):
        return torch.gru_cell(x, h, w_ih, w_hh)

    x, h, *weights = randn(3, 5), randn(3, 4), randn(12, 5), randn(12, 4)
    check(gru, x, h, *weights, mode="script", also=[(x, h[:2], *weights)], raises=True)

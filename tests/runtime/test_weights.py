"""Tensors that a graph has captured, while the program that owns them goes on using them."""

import pytest
import torch
import torch.nn.functional as F
from test_servers import resident_megabytes
from torch import nn
from torch.utils._python_dispatch import BaseTorchDispatchMode

import torch_braid
from checks import fate_of_call
from gradients import differentiated
from torch_braid import torchscript


def captured(function, *inputs):
    """Whatever tensors `function` closes over become constants of the graph."""
    return torch_braid.fuse_(torchscript.trace(function, inputs, check_trace=False), strict=True)


def assert_follows(program, function, *inputs):
    before = torch_braid.stats()["kernel_launches"]
    torch.testing.assert_close(program(*inputs), function(*inputs), atol=1e-4, rtol=1e-4)
    assert torch_braid.stats()["kernel_launches"] > before


def load_others(layer):
    layer.load_state_dict(nn.Linear(96, 96).state_dict())


def replace_data(layer):
    layer.weight.data = torch.randn(96, 96)


def transpose_data(layer):
    layer.weight.data = layer.weight.data.t()


def move_and_write(layer):
    layer.share_memory()
    layer.weight[5, 7] = 3


CHANGES = {
    "load_state_dict": load_others,
    "one element": lambda layer: layer.weight[0, 0].add_(5),
    "the bias": lambda layer: layer.bias.neg_(),
    "new data": replace_data,
    "other strides": transpose_data,
    "set_": lambda layer: layer.weight.set_(torch.randn(96, 96)),
    "shared memory": move_and_write,
    "through data": lambda layer: layer.weight.data.mul_(2),
    "through NumPy": lambda layer: layer.weight.numpy().fill(0.5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_packed_weight_is_followed(change):
    layer, x = nn.Linear(96, 96).requires_grad_(False), torch.randn(64, 96)
    program = captured(lambda x: layer(x), x)
    assert_follows(program, layer, x)
    CHANGES[change](layer)
    assert_follows(program, layer, x)


def test_a_weight_that_was_folded_into_a_number_is_followed():
    scale, x = torch.tensor(2.0), torch.randn(9)
    program = captured(lambda x: x * scale.exp(), x)
    for value in (2.0, -1.0, 0.5):
        scale.fill_(value)
        assert_follows(program, lambda x: x * scale.exp(), x)


def test_a_table_that_moves_to_shared_memory_is_read_at_its_new_address():
    table, rows = torch.randn(200_000, 16), torch.tensor([5, 150_000])
    program = captured(lambda rows: F.embedding(rows, table), rows)
    program(rows)
    table.share_memory_()
    assert_follows(program, lambda rows: table[rows], rows)


def test_a_weight_whose_memory_was_freed_is_never_read():
    weight, x = torch.randn(1000), torch.randn(1000)
    program = captured(lambda x: x * weight, x)
    program(x)
    weight.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="no memory"):
        program(x)


def test_an_inference_tensor_that_is_overwritten_is_followed():
    with torch.inference_mode():
        weight = torch.randn(40, 40)
    x = torch.randn(8, 40)
    program = captured(lambda x: x @ weight, x)
    program(x)
    with torch.inference_mode():
        weight.normal_()
    assert_follows(program, lambda x: x @ weight, x)


def test_a_weight_that_changes_on_every_call_stops_costing_plans():
    layer, x = nn.Linear(96, 96).requires_grad_(False), torch.randn(8, 96)
    program = captured(lambda x: layer(x), x)
    for _ in range(40):
        layer.weight.mul_(0.9)
        assert_follows(program, layer, x)
    assert torch_braid.stats()["plans_built"] <= 4


def test_a_weight_that_is_also_passed_and_written_is_read_after_the_write():
    weight, x = torch.randn(40, 40), torch.randn(8, 40)

    def step(x, target):
        target.mul_(2)
        return x @ weight

    program = captured(step, x, torch.randn(40, 40))
    for _ in range(3):
        expected = x @ (weight * 2)
        torch.testing.assert_close(program(x, weight), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.measures_memory
def test_graphs_that_capture_one_weight_share_its_packed_copy():
    weight, x = torch.randn(2048, 2048), torch.randn(64, 2048)  # 16 MB
    programs = [captured(lambda x: F.linear(x, weight).relu(), x) for _ in range(6)]
    programs[0](x)
    before = resident_megabytes()
    for program in programs[1:]:
        program(x)
    assert resident_megabytes() - before < 16
    torch.testing.assert_close(programs[-1](x), F.linear(x, weight).relu(), atol=1e-3, rtol=1e-3)


def test_a_graph_never_gets_the_stale_copy_of_another():
    weight, x = torch.randn(128, 128), torch.randn(64, 128)
    first = captured(lambda x: F.linear(x, weight), x)
    first(x)
    weight.data[0, 0] = 100  # neither the version nor the sample shows this
    assert_follows(captured(lambda x: F.linear(x, weight), x), lambda x: F.linear(x, weight), x)


class Large(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Sequential(nn.Conv2d(64, 128, 3), nn.BatchNorm2d(128), nn.ReLU())
        self.filters[1].running_var.uniform_(1, 2)
        self.filters[1].bias.data.normal_()
        self.layer, self.columns = nn.Linear(512, 1024), nn.Parameter(torch.randn(1024, 320) / 32)

    def forward(self, x):
        return self.layer(self.filters(x).reshape(-1, 512)) @ self.columns


@pytest.mark.every_target
def test_compile_stores_large_weights_as_the_kernels_read_them(tmp_path):
    model, x = Large().eval().requires_grad_(False), torch.randn(2, 64, 6, 6)
    compiled = torch_braid.compile(model, x)
    assert torch_braid.explain(compiled, (x,)).groups[0].kinds.count("braid::unpack_panels") == 3
    torchscript.save(compiled, tmp_path / "model.pt")
    for program in compiled, torchscript.load(tmp_path / "model.pt"):
        assert_follows(program, model, x)
        with BaseTorchDispatchMode():
            torch.testing.assert_close(program(x), model(x), atol=1e-4, rtol=1e-4)
        assert fate_of_call(differentiated(program), differentiated(model), x) == "compiled"


@pytest.mark.parametrize("calibrates", [False, True])
def test_a_compiled_model_can_still_be_quantised(calibrates):
    model, x = Large().eval().requires_grad_(False), torch.randn(2, 64, 6, 6)
    options = {"precision": "int8", "calibration": [x] if calibrates else None}
    lowered = torch_braid.compile(torch_braid.compile(model, x), x, **options)
    assert [layer.weights for layer in torch_braid.explain(lowered, (x,)).layers] == ["int8"] * 3
    assert (lowered(x) - model(x)).norm() < 0.05 * model(x).norm()


def test_a_compiled_layer_needs_no_packed_copy():
    x = torch.randn(8, 4096)
    compiled = torch_braid.compile(nn.Linear(4096, 8192), x)  # 128 MB
    before = resident_megabytes()
    compiled(x)
    assert resident_megabytes() - before < 64


def test_a_small_write_does_not_copy_its_buffer():
    def swap(rows):
        saved = rows[5].clone()
        rows[5], rows[6] = rows[6], saved
        return saved

    rows = torch.arange(float(1 << 15))[:, None].repeat(1, 1024)  # 128 MB
    program = captured(swap, rows[:8].clone())
    before = resident_megabytes()
    assert program(rows)[0] == 5 and rows[5:7, 0].tolist() == [6, 5]
    assert resident_megabytes() - before < 64

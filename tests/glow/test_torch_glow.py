import io
import pickle

import pytest
import torch
from torch import nn

import torch_braid
import torch_glow
from checks import group_kinds, groups, unfused_kinds
from torch_braid import torchscript
from torch_braid.demo import common_root, two_branches
from torch_glow import _state


@pytest.fixture(autouse=True)
def default_settings():
    yield
    _state.update(**vars(_state.State()))


def through_glow(program, *inputs):
    """Traces with the pass on, checks the first call, and returns the graph that ran."""
    torch_glow.enableFusionPass_DO_NOT_USE_THIS()
    with torch.no_grad():
        traced = torchscript.trace(program, inputs, check_trace=False)
        torch_braid.reset_stats()
        copies = [[x.clone() for x in inputs] for _ in range(2)]
        torch.testing.assert_close(traced(*copies[0]), program(*copies[1]))
    counts = torch_braid.stats()
    assert counts["group_calls"] > 0 and counts["fallback_ops"] == 0
    graph = traced.graph_for(*inputs)
    assert {group.kind() for group in groups(graph)} == {"glow::FusionGroup"}
    return graph


def top_kinds(graph):
    """The kinds that lie directly inside the groups."""
    return {node.kind() for group in groups(graph) for node in group.g("Subgraph").nodes()}


@pytest.mark.parametrize("program", [common_root, two_branches])
def test_debug_fusion_joins_parallel_branches(program):
    inputs = torch.randn(2, 4), torch.randn(2, 4)
    graph = torchscript.trace(program, inputs).graph
    assert torch_glow.glowCustomFuseDebug_(graph) is None
    assert [group.kind() for group in groups(graph)] == ["glow::FusionGroup"]
    function = torch._C._create_function_from_graph("f", graph)
    torch.testing.assert_close(function(*inputs), program(*inputs))
    assert torch_braid.stats()["kernel_launches"] == 1


def test_listed_kinds_fuse_whether_or_not_they_compile():
    graph = torchscript.trace(lambda x: x.neg().nonzero().abs(), torch.ones(2)).graph
    torch_glow.glowCustomFuseDebug_(graph, ["aten::nonzero", "aten::abs"])
    assert [group_kinds(group) for group in groups(graph)] == [["aten::nonzero", "aten::abs"]]


def test_the_pass_can_be_switched_and_read():
    assert not torch_glow.getFusionPassEnabled()
    graph = through_glow(nn.Linear(3, 2), torch.randn(4, 3))
    assert torch_glow.getFusionPassEnabled()
    assert not graph.findAllNodes("prim::GetAttr") and "aten::linear" in top_kinds(graph)
    torch_glow.disableFusionPass()
    assert not torch_glow.getFusionPassEnabled()


def test_sizes_fuse_by_themselves():
    assert "aten::size" in top_kinds(
        through_glow(lambda x: torch.as_tensor(x.size(0)), torch.ones(3))
    )


def mul_div_mul(a, b):
    return (a * b * b * a / b / a / b) * a * b


def test_blocklist_indices_and_sizes(capfd):
    inputs = torch.rand(3) + 1, torch.rand(3) + 1

    def grouping():
        graph = through_glow(mul_div_mul, *inputs)
        return ["".join(kind[6] for kind in group_kinds(group)) for group in groups(graph)]

    torch_glow.setFusionBlocklist(["aten::div"])
    assert torch_glow.getFusionBlocklist() == ["aten::div"] and grouping() == ["mmm", "mm"]
    torch_glow.setMinFusionGroupSize(3)
    assert grouping() == ["mmm"]
    torch_glow.clearFusionBlocklist()
    torch_glow.setFusionStartIndex(3)
    torch_glow.setFusionEndIndex(6)
    torch_glow.enable_printing_jit_node_indices()
    assert grouping() == ["ddd"]
    assert "aten::div" in capfd.readouterr().out.partition("index: 3\n")[2].splitlines()[0]
    torch_glow.clearFusionIndices()
    torch_glow.setMaxFusionMergeSize(4)
    assert grouping() == ["mmmd", "ddmm"]


def test_mutation_of_intermediates_is_removed_without_changing_results():
    def program(x, wide):
        x.add_(1)
        return (x * 2).relu_().sigmoid_().mul_(wide)

    inputs = torch.randn(3), torch.randn(3, dtype=torch.float64)
    kinds = top_kinds(through_glow(program, *inputs))
    assert {"aten::add_", "aten::relu", "aten::sigmoid"} <= kinds and "aten::relu_" not in kinds
    torch_glow.disable_remove_mutation()
    assert "aten::relu_" in top_kinds(through_glow(program, *inputs))


def test_half_precision_rounds_and_can_clip():
    def run(x):
        return torchscript.trace(lambda x: x * 3, x, check_trace=False)(x)

    x = torch.tensor([1 / 3 + 1e-5, 30000.0])
    torch_glow.enableFusionPass_DO_NOT_USE_THIS()
    torch_glow.enable_convert_to_fp16()
    assert torch_glow.get_convert_to_fp16() and run(x).tolist() == [1.0, float("inf")]
    torch_glow.enable_clip_fp16()
    assert run(x).tolist() == [1.0, 65504.0] and run(x).dtype == torch.float32


def test_comparing_and_the_inventory_only_log(capfd):
    torch_glow.enable_jit_vs_glow_compare()
    torch_glow.enable_dump_operator_inventory()
    through_glow(lambda x: x.add_(1) * 2, torch.arange(3))
    log = capfd.readouterr().err
    assert "largest difference 0" in log and "aten::mul: 1 nodes, 1 supported, 1 fused" in log


def test_checks_go_only_when_asked():
    def program(x):
        if x.sum() < 0:
            raise ValueError("negative")
        return x * 2

    graph = torchscript.script(program).graph.copy()
    torch_glow.glowCustomFuseDebug_(graph)
    assert "prim::RaiseException" in unfused_kinds(graph)
    graph = torchscript.script(program).graph.copy()
    torch_glow.removeExceptions_(graph)
    assert unfused_kinds(graph) == ["aten::mul"]


def test_known_patterns_become_standard_kinds():
    def program(x, weight, bias):
        if x.dim() == 2:
            y = torch.mm(x, weight.t()) + bias
        else:
            y = torch.matmul(x, weight.t()).add_(bias)
        return y

    graph = torchscript.script(program).graph.copy()
    torch_glow.fuseKnownPatterns_(graph, ["aten::mm"])
    assert "prim::If" in unfused_kinds(graph)
    torch_glow.fuseKnownPatterns_(graph, [])
    assert unfused_kinds(graph) == ["aten::linear"]


def test_support_is_reported_by_kind(capsys):
    traced = torchscript.trace(
        nn.Sequential(nn.ReLU(), nn.FractionalMaxPool2d(1, 1)), torch.ones(1, 2, 2)
    )
    torch_glow.to_glow_preview(traced)
    supported, unsupported = capsys.readouterr().out.split("Unsupported")
    assert "aten::relu" in supported and "aten::fractional_max_pool2d" in unsupported
    assert torch_glow.is_node_supported(traced.inlined_graph.findNode("aten::relu"))


def test_shape_inference():
    x = torch.randn(2, 3)
    graph = torchscript.script(nn.Flatten(0)).graph.copy()
    with pytest.raises(RuntimeError, match="takes 1 arguments, but 2"):
        torch_glow.glow_shape_inference(graph, (x, x))
    assert torch_glow.glow_shape_inference(graph, (x,))
    assert next(graph.outputs()).type().sizes() == [6]

    def unsupported(**keywords):
        program = lambda a: torch.linalg.multi_dot([a * 3, a + 4]).matrix_power(3) * 2
        graph = torchscript.trace(program, torch.ones(2, 2)).graph
        return torch_glow.glow_shape_inference_find_unsupported_symbols(graph, (x,), **keywords)

    assert unsupported() == ["aten::linalg_multi_dot", "aten::linalg_matrix_power"]
    assert unsupported(blocklist=["aten::linalg_multi_dot"]) == ["aten::linalg_matrix_power"]
    assert unsupported(skip_last_fusion_node=True) == []


def test_settings_of_glows_back_ends_are_remembered_ignored_or_refused():
    torch_glow.setGlowBackend("CPU")
    torch_glow.set_available_devices([1, 2])
    torch_glow.enable_saturate_host()
    assert (torch_glow.getGlowBackendName(), torch_glow.get_available_devices()) == ("CPU", [1, 2])
    for refused in (
        lambda: torch_glow.setGlowBackend("NNPI"),
        lambda: torch_glow.lower(nn.ReLU(), [torch.ones(1)], torch_glow.Backend.NNPI),
        torch_glow.enable_write_to_onnx,
        torch_glow.onnx_capture,
    ):
        with pytest.raises(RuntimeError, match="Braid"):
            refused()


def spec_for(*input_sets):
    spec, group = torch_glow.CompilationSpec(), torch_glow.CompilationGroup()
    spec.get_settings().set_glow_backend("Interpreter")
    spec.compilation_groups_append(group)
    for inputs in input_sets:
        group.input_sets_append(torch_glow.input_specs_from_tensors(inputs))
    return spec


def test_specs_are_live_and_pickle():
    spec = spec_for([torch.ones(2, 3).half()])
    spec.get_fuser_settings().op_blacklist_append("aten::mul")
    spec.compilation_groups_at(0).get_settings().backend_specific_opts_insert("key", "value")
    copy = pickle.loads(pickle.dumps(spec))
    assert copy == spec and copy.get_fuser_settings().op_blacklist_at(0) == "aten::mul"
    (group,) = copy.get_compilation_groups()
    assert group.get_settings().backend_specific_opts_at("key") == "value"
    ((input_spec,),) = group.get_input_sets()
    assert (input_spec.get_dims(), input_spec.get_elem_type()) == ([2, 3], 5)


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3))

    def forward(self, x, y):
        return ((x * self.weight).sigmoid() * y,)

    @torch.jit.export
    def halve(self, x):
        return x / 2


def test_to_glow_compiles_the_listed_inputs_ahead_and_refuses_others():
    model, small, large = Gate(), torch.randn(3), torch.randn(2, 3)
    specs = {"forward": spec_for([small, small], [large, small]), "halve": spec_for([small])}
    lowered = torch_glow.to_glow(torchscript.script(model), specs)
    torch_braid.reset_stats()
    with torch.no_grad():
        torch.testing.assert_close(lowered(large, small), model(large, small))
        torch.testing.assert_close(lowered.halve(small), small / 2)
    assert (torch_braid.stats()["kernels_compiled"], torch_braid.stats()["kernel_launches"]) == (
        0,
        2,
    )
    for wrong in ((small, large), (small.double(), small)):
        with pytest.raises(RuntimeError, match="compiled only for"):
            lowered(*wrong)


def test_a_lowered_module_saves_and_holds_the_original():
    model, x = Gate(), torch.randn(3)
    file = io.BytesIO()
    torchscript.save(torch_glow.lower(model, [x, x], "Interpreter"), file)
    loaded = torchscript.load(io.BytesIO(file.getvalue()))
    torch_braid.reset_stats()
    with torch.no_grad():
        torch.testing.assert_close(loaded(x, x), model(x, x))
    assert torch_braid.stats()["kernel_launches"] == 1
    original = getattr(loaded.__loweredModule__, "__processed_module")
    torch.testing.assert_close(original.weight, model.weight, check_stride=False)


def test_an_unsupported_op_is_refused_unless_the_fuser_is_enabled():
    x = torch.rand(3) + 1
    traced = torchscript.trace(nn.Sequential(nn.Tanh(), nn.ReLU()), x)
    spec = spec_for([x])
    spec.get_fuser_settings().op_blacklist_append("aten::tanh")
    with pytest.raises(RuntimeError, match="cannot lower aten::tanh"):
        torch_glow.to_glow(traced, spec)
    spec.get_settings().set_enable_fuser(True)
    torch.testing.assert_close(torch_glow.to_glow(traced, spec)(x), x.tanh())


@pytest.mark.parametrize("scripted", [False, True])
def test_selective_lowering(scripted):
    model = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Softplus()), nn.Flatten(0))
    x = torch.randn(2, 3)
    inputs = torch_glow.get_submod_inputs(model, "0.1", x)
    torch.testing.assert_close(inputs, (x.tanh(),))
    source = torchscript.script(model) if scripted else model
    entry = spec_for(inputs) if scripted else (spec_for(inputs), inputs)
    result = torchscript.trace(
        nn.Sequential(torch_glow.to_glow_selective(source, {"0.1": entry})), x
    )
    file = io.BytesIO()
    torchscript.save(result, file)
    torch_braid.reset_stats()
    torch.testing.assert_close(torchscript.load(io.BytesIO(file.getvalue()))(x), source(x))
    assert torch_braid.stats()["kernel_launches"] == 1
    with pytest.raises(AssertionError, match="lies inside"):
        torch_glow.to_glow_selective(source, {"0": entry, "0.1": entry})


def test_quantized_ops_fuse():
    def program(x, y):
        x, y = (torch.quantize_per_tensor(z, 1 / 8, 128, torch.quint8) for z in (x, y))
        return torch.ops.quantized.add(x, y, 1 / 8, 100).dequantize()

    inputs = (torch.randint(-20, 20, (9, 9)) / 8 for _ in range(2))
    graph = through_glow(program, *inputs)
    assert len(groups(graph)) == 1 and not unfused_kinds(graph)

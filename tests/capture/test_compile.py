"""What `fuse_` and `compile` take, what they give, and what they leave alone."""

import copy
import functools
import gc
import weakref

import pytest
import torch
from torch import nn

import torch_braid
from checks import check, groups, unfused_kinds
from torch_braid import torchscript
from torch_braid._native import check_build


class Affine(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))

    def forward(self, x, shift=torch.tensor(1.0)):  # noqa: B008
        return x * self.weight + shift

    @torch.jit.export
    def inverse(self, y):
        return (y - 1) / self.weight


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(4))
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total.add_(x * self.scale)
        return self.total * 2


def launches(call, *arguments, **keywords):
    torch_braid.reset_stats()
    with torch.no_grad():
        call(*arguments, **keywords)
    assert torch_braid.stats()["fallback_ops"] == 0
    return torch_braid.stats()["kernel_launches"]


def test_fusing_a_graph_keeps_its_inputs_and_runs():
    graph = torchscript.trace(lambda x: x * 2 + 1, torch.ones(3)).graph.copy()
    (x,) = graph.inputs()
    torch_braid.fuse_(graph)
    assert list(graph.inputs()) == [x] and len(groups(graph)) == 1
    function = torch._C._create_function_from_graph("f", graph)
    assert function(torch.ones(3)).tolist() == [3, 3, 3]
    assert torch_braid.stats()["kernel_launches"] == 1


def test_a_function_that_has_run_launches_kernels_from_the_next_call():
    def program(x):
        return x * 2 + 1

    function, x = torchscript.script(program), torch.ones(3)
    for _ in range(3):
        function(x)
    assert launches(torch_braid.fuse_(function), x) == 1
    assert launches(torchscript.script(program), x) == 0


def test_every_method_is_fused_and_other_instances_are_not():
    module, other = torchscript.script(Affine()), torchscript.script(Affine())
    x = torch.randn(4)
    module(x)
    torch_braid.fuse_(module)
    assert [launches(call, x) for call in (module, module.inverse, other)] == [1, 1, 0]


@pytest.mark.parametrize(
    "convert", [torchscript.script, lambda m: torchscript.trace(m, torch.ones(4))]
)
def test_a_fused_module_sees_changes_to_its_parameters(convert):
    module, x = torch_braid.fuse_(convert(Affine())), torch.randn(4)
    assert launches(module, x) == 1
    with torch.no_grad():
        module.weight.data.fill_(2)
        torch.testing.assert_close(module(x), x * 2 + 1)
        module.weight = nn.Parameter(torch.full((4,), 3.0))
        torch.testing.assert_close(module(x), x * 3 + 1)
    assert module.state_dict()["weight"].tolist() == [3] * 4


def test_scripted_hooks_still_run():
    def doubled(module, inputs: tuple[torch.Tensor], output: torch.Tensor):
        return output * 2

    eager = nn.ReLU()
    eager.register_forward_hook(doubled)
    x = torch.randn(4)
    torch.testing.assert_close(torch_braid.compile(torchscript.script(eager))(x), eager(x))
    torch.testing.assert_close(torch_braid.fuse_(torchscript.script(eager))(x), eager(x))


def test_callers_outlive_the_handles_of_what_they_call():
    def build():
        function = torch_braid.fuse_(torchscript.trace(lambda x: x * 2, torch.ones(4)))
        module = torch_braid.fuse_(torchscript.script(nn.Tanh()))
        caller = torchscript.trace(lambda x: function(x), torch.ones(4), check_trace=False)
        return caller, torchscript.script(nn.Sequential(module))

    callers = build()
    gc.collect()
    assert [launches(caller, torch.ones(4)) for caller in callers] == [1, 1]


def test_fusing_twice_changes_nothing():
    function = torchscript.trace(lambda x: x * 2 + 1, torch.ones(3))
    torch_braid.fuse_(torch_braid.fuse_(function))
    assert len(groups(function.graph)) == 1
    assert launches(function, torch.ones(3)) == 1
    assert unfused_kinds(torch_braid.compile(function, block={"aten::mul"}).graph) == ["aten::mul"]


@pytest.mark.parametrize("mode", ["trace", "script", "compile"])
@pytest.mark.parametrize("block", [set(), {"aten::mul"}])
def test_times_one_is_not_dropped(mode, block):
    def program(b):
        return b * 1 + b

    flags = torch.tensor([True, False])
    check(program, flags, mode=mode, also=[(flags,)] * 2, block=block, unfused=block)


def test_examples_may_be_a_tensor_a_sequence_or_keywords():
    model, x, shift = Affine(), torch.randn(4), torch.randn(4)
    torch.testing.assert_close(torch_braid.compile(model, x)(x), model(x).detach())
    for source in (model, model.forward, lambda x, shift: model(x, shift)):
        for examples in ((x, shift), [x, shift], {"shift": shift, "x": x}):
            compiled = torch_braid.compile(source, examples)
            torch.testing.assert_close(compiled(x, shift), model(x, shift).detach())
            assert launches(compiled, x, shift) == 1


def test_a_dict_that_names_no_parameter_is_one_argument():
    batch = {"a": torch.randn(3), "b": torch.randn(3)}
    compiled = torch_braid.compile(lambda batch: batch["a"] * batch["b"], batch)
    torch.testing.assert_close(compiled(batch), batch["a"] * batch["b"])


def test_built_ins_and_partials_compile():
    x = torch.randn(3)
    for function in (torch.relu, functools.partial(torch.add, torch.ones(3))):
        torch.testing.assert_close(torch_braid.compile(function, x)(x), function(x))


@pytest.mark.parametrize("wrap", [lambda m: m, torchscript.script, lambda m: lambda x: m(x)])
def test_the_result_owns_its_state_and_the_source_is_untouched(wrap):
    source, x = Accumulator(), torch.randn(4)
    eager = copy.deepcopy(source).requires_grad_(False)
    compiled = torch_braid.compile(wrap(source), x)
    twin = copy.deepcopy(compiled)
    first = eager(x)
    source.scale.data.zero_()
    torch.testing.assert_close(compiled(x), first)
    torch.testing.assert_close(compiled(x), eager(x))
    torch.testing.assert_close(twin(x), first)
    assert source.total.count_nonzero() == 0 and source.scale.requires_grad


def test_examples_are_untouched():
    x = torch.ones(3)
    torch_braid.compile(lambda x: x.add_(1), x)
    assert x.tolist() == [1, 1, 1]


def test_only_written_or_returned_attributes_stay_unfrozen():
    class Leaky(Accumulator):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.ones(4))
            self.inner = Affine()

        def forward(self, x):
            self.total[0].add_(1)
            return self.inner(x) * self.scale * self.table, self.table

    compiled = torch_braid.compile(Leaky(), torch.ones(4))
    assert set(compiled.state_dict()) == {"total", "table"}


def test_a_model_in_training_mode_keeps_training_behaviour():
    x, model = torch.randn(8, 3), nn.Sequential(nn.BatchNorm1d(3), nn.ReLU())
    compiled = torch_braid.compile(model, x)
    torch.testing.assert_close(compiled(x), model(x).detach())
    torch.testing.assert_close(compiled.state_dict()["0.running_mean"], model[0].running_mean)


def test_a_module_that_calls_python_still_fuses():
    class Hybrid(Affine):
        @torch.jit.ignore
        def bump(self, x: torch.Tensor) -> torch.Tensor:
            return x.add_(1)

        def forward(self, x):
            y = x * self.weight
            return y * 2 + self.bump(y) + y

    model, x = Hybrid(), torch.randn(4)
    with torch.no_grad():
        torch.testing.assert_close(torch_braid.fuse_(torchscript.script(model))(x), model(x))
    assert torch_braid.stats()["kernel_launches"] == 2


@pytest.mark.measures_memory
def test_dropping_a_compiled_model_frees_its_weights():
    def live_bytes():
        gc.collect()
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * 4096

    model, x = nn.Linear(4000, 2500), torch.ones(2, 4000)
    scripted = torchscript.script(model)
    for source in (model, scripted, lambda x: model(x)):
        before = live_bytes()
        compiled = torch_braid.compile(source, x)
        compiled(x)
        reference = weakref.ref(compiled)
        del compiled
        assert live_bytes() - before < model.weight.nbytes / 2 and reference() is None


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="fuse_ takes a Graph.*not a ReLU"):
        torch_braid.fuse_(nn.ReLU())
    with pytest.raises(TypeError, match="the model must be.*but is a str"):
        torch_braid.compile("model.pt", torch.ones(1))
    with pytest.raises(TypeError, match="example_inputs must be.*but is a float"):
        torch_braid.compile(nn.ReLU(), 1.0)


def test_another_torch_version_is_told_how_to_rebuild(tmp_path):
    with pytest.raises(ImportError, match="not built yet"):
        check_build(tmp_path, "2.15.0")
    (tmp_path / "libbraid.so").touch()
    (tmp_path / "torch_version.txt").write_text("2.15\n")
    check_build(tmp_path, "2.15.1+cpu")
    with pytest.raises(ImportError, match="built for torch 2.15, but torch 2.1.5.*rebuild"):
        check_build(tmp_path, "2.1.5")

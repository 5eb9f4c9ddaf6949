"""Processes that use libbraid.so without the Python package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from torch import nn

import torch_braid
from benchmarks.potentials import ContinuousFilter
from torch_braid import torchscript

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*command, **environment):
    arguments = [str(word) for word in command]
    result = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def model():
    return nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8)).eval()


HOST = """
import json, sys, torch
from torch.jit._serialization import load
if len(sys.argv) > 2:
    torch.ops.load_library(sys.argv[2])
with torch.no_grad():
    result = load(sys.argv[1])(torch.ones(6))
assert "torch_braid" not in sys.modules
print(json.dumps([result.tolist(), torch.ops.braid.stats()]))
"""


def assert_host_ran_kernels(output, eager):
    result, counts = json.loads(output.stdout)
    torch.testing.assert_close(torch.tensor(result), eager(torch.ones(6)).detach())
    assert counts["kernel_launches"] > 0 and counts["fallback_ops"] == 0


def test_a_saved_model_needs_only_the_library(tmp_path):
    eager, file = model(), tmp_path / "compiled.pt"
    torchscript.save(torch_braid.compile(eager, torch.ones(6)), file)
    assert_host_ran_kernels(run(sys.executable, "-c", HOST, file, torch_braid.library_path), eager)


def test_preloading_fuses_an_ordinary_model_and_can_log_its_graph(tmp_path):
    eager, file = model(), tmp_path / "ordinary.pt"
    torchscript.save(torchscript.trace(eager, torch.ones(6)), file)
    settings = {"TORCH_BRAID_ENABLE": "1", "TORCH_BRAID_LOG": "graph"}
    output = run(sys.executable, "-c", HOST, file, LD_PRELOAD=torch_braid.library_path, **settings)
    assert_host_ran_kernels(output, eager)
    assert "graph after fusion" in output.stderr and "braid::FusionGroup" in output.stderr


# What a system that forbids generated code does to mprotect.
NO_NEW_CODE = """
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int mprotect(void* address, size_t bytes, int access) {
  if (access & PROT_EXEC) return errno = EACCES, -1;
  return syscall(SYS_mprotect, address, bytes, access);
}
"""

TWO_FUNCTIONS = """
import torch, torch_braid, warnings
with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    for function in (lambda x: x.sin() + 1, lambda x: x.softmax(0)):
        for x in (torch.randn(5), torch.randn(7, 3)):
            torch.testing.assert_close(torch_braid.compile(function, x)(x), function(x))
print(sum("cannot run its kernels" in str(warning.message) for warning in said))
print(torch_braid.stats()["kernel_launches"])
"""


def test_a_process_that_may_not_run_kernels_says_so_once(tmp_path):
    source, library = tmp_path / "no_new_code.c", tmp_path / "no_new_code.so"
    source.write_text(NO_NEW_CODE)
    run("cc", "-shared", "-fPIC", source, "-o", library)
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    assert run(sys.executable, "-c", TWO_FUNCTIONS, LD_PRELOAD=preloaded).stdout.split() == [
        "1",
        "0",
    ]


def test_the_library_exports_only_its_own_symbols():
    listing = run("nm", "--dynamic", "--defined-only", "--demangle", torch_braid.library_path)
    names = [line.split(maxsplit=2)[2] for line in listing.stdout.splitlines()]
    assert names and all(name.startswith("braid::") for name in names)


def build_example(name, directory):
    compiler = (
        {"CXX": "clang++-19"} if shutil.which("clang++-19") and "CXX" not in os.environ else {}
    )
    prefix = f"-DCMAKE_PREFIX_PATH={torch_braid.cmake_prefix_path}"
    run("cmake", "-S", EXAMPLES, "-B", directory, prefix, **compiler)
    run("cmake", "--build", directory, "--target", name)
    assert "libpython" not in run("ldd", directory / name).stdout


def test_the_example_simulation_keeps_its_energy_as_well_as_with_torchscript(tmp_path):
    build_example("simulate", tmp_path)
    potential = ContinuousFilter(width=16, basis=8, depth=2).double().eval()
    torchscript.save(torchscript.script(potential), tmp_path / "model.pt")
    lines = run(tmp_path / "simulate", tmp_path / "model.pt", 27, 100).stdout.splitlines()
    figures = {name: float(figure) for name, figure in map(str.split, lines)}
    assert figures["braid_drift"] <= 1.001 * figures["torchscript_drift"] < 1e-3
    assert (figures["group_calls"], figures["fallback_ops"]) == (100, 0)


def test_the_example_serves_from_threads_without_python(tmp_path):
    build_example("serve", tmp_path)
    torchscript.save(torchscript.script(model()), tmp_path / "model.pt")
    lines = run(tmp_path / "serve", tmp_path / "model.pt", 6).stdout.splitlines()
    counts = {name: int(count) for name, count in map(str.split, lines)}
    assert counts["requests"] == 100
    assert counts["group_calls"] == 100 + counts["plans_built"]  # `prepare` runs each plan once
    assert counts["wrong"] == counts["fallback_ops"] == 0

    lines = run(tmp_path / "serve", "--int8", tmp_path / "model.pt", 6).stdout.splitlines()
    assert {"wrong 0", "fallback_ops 0"} <= set(lines) and "kernel_launches 0" not in lines

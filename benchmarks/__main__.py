"""Races Braid against eager, TorchScript, Inductor, ONNX Runtime, OpenVINO and llama.cpp."""

import argparse
import contextlib
import ctypes
import os
import sys
import tempfile
import warnings
from pathlib import Path

_PEERS = ["eager", "torchscript", "inductor", "onnxruntime", "openvino", "llama.cpp"]
_AVX2_CAPS = {
    "TORCH_BRAID_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",  # Inductor follows it too; ONNX Runtime has no such switch
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # OpenVINO follows it too
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="a regular expression for suite/workload")
    add("--peers", nargs="*", choices=_PEERS, help="default: all that are installed")
    add("--baseline", type=Path, metavar="DIR", help="also race the build in another checkout")
    add("--requests", type=int, help="timed for each traffic workload; default: 256 among peers")
    add("--threads", type=int, help="for every contestant; default: torch's")
    add("--avx2", action="store_true", help="cap the contestants at AVX2, where they can be")
    add("--no-amx", action="store_true", help="race as on a CPU that has no AMX, or hides it")
    add("--json", type=Path, default=Path("build/bench.json"), help="default: %(default)s")
    add = parser.add_argument_group("tuning").add_argument
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--cache", type=Path, metavar="DIR", help="keep traces, ONNX files and Inductor's code")
    add("--prepare", action="store_true", help="only fill the cache")
    add("--against", type=Path, metavar="JSON", help="take absent peers' times from an earlier run")
    options = parser.parse_args()
    if options.prepare and not options.cache:
        parser.error("--prepare needs --cache")
    for name in ("threads", "requests"):
        if getattr(options, name) is not None and getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if options.baseline and not (options.baseline / ".venv/bin/python").exists():
        parser.error(f"{options.baseline} has no .venv; run make in that checkout first")
    return options


def _refuse_amx() -> None:
    """Linux grants AMX only to a process whose signal stacks have room for its registers."""
    too_small = 8192
    libc = ctypes.CDLL(None, use_errno=True)
    libc.malloc.restype = ctypes.c_size_t
    if libc.sigaltstack((ctypes.c_size_t * 3)(libc.malloc(too_small), 0, too_small), None):
        sys.exit(f"--no-amx: {os.strerror(ctypes.get_errno())}")


def main() -> None:
    options = parse_options()
    if options.no_amx:
        _refuse_amx()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
        inductor_cache = Path(options.cache or scratch).resolve() / "inductor"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(inductor_cache)
        os.environ["TORCH_BRAID_CACHE_DIR"] = ""
        os.environ.update(_AVX2_CAPS if options.avx2 else {})
        from benchmarks.runner import Runner  # torch reads the environment as it loads

        with contextlib.closing(Runner(options, Path(scratch))) as runner:
            if options.prepare:
                runner.prepare()
                return
            workloads = [workload for suite in runner.run().suites for workload in suite.workloads]
    if failed := [workload.name for workload in workloads if not workload.scores["braid"].seconds]:
        sys.exit(f"Braid failed on {', '.join(failed)}.")


if __name__ == "__main__":
    main()

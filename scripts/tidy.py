"""Runs clang-tidy on the build's sources, skipping those that were found clean as they are now."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-19"


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = re.findall(r'^#include ["<](.+)[">]', file.read_text(), re.MULTILINE)
    folders = [file.parent, ROOT / "csrc", ROOT / "include", ROOT / "tests" / "cpp"]
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def with_includes(source: Path) -> list[Path]:
    files = [source]
    for file in files:
        files += [header for header in direct_includes(file) if header not in files]
    return files


def fingerprint(source: Path, command: str) -> str:
    """Covers the checks, the flags and the project's files. The flags name torch's version."""
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for file in [ROOT / ".clang-tidy", *with_includes(source)]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def build_plugin(cache: Path) -> Path:
    source = ROOT / "scripts" / "tidy_scope.cpp"
    version = subprocess.check_output([CLANG_TIDY, "--version"])
    plugin = cache / f"{hashlib.sha256(version + source.read_bytes()).hexdigest()}.so"
    if not plugin.exists():
        headers = subprocess.check_output(["llvm-config-19", "--includedir"], text=True).strip()
        flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", headers]
        subprocess.run(["clang++-19", *flags, source, "-o", plugin], check=True)
    return plugin


def is_clean(source: Path, command: str, build: Path, cache: Path, plugin: Path) -> bool:
    marker = cache / fingerprint(source, command)
    if marker.exists():
        return True
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "--load", plugin, "-p", build, source],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        print(f"{source.relative_to(ROOT)}:\n{result.stdout or result.stderr}")
        return False
    marker.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("cache", type=Path, help="where clean results are remembered")
    parser.add_argument("--only", default="", help="a regular expression for the sources' paths")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((options.build / "compile_commands.json").read_text())
    commands = {
        Path(e["file"]): e["command"] for e in entries if re.search(options.only, e["file"])
    }
    plugin = build_plugin(options.cache)
    check = functools.partial(is_clean, build=options.build, cache=options.cache, plugin=plugin)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(check, commands, commands.values())).count(False)
    print(f"clang-tidy: {len(commands) - failures} of {len(commands)} files are clean")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()

"""Makes .venv: a thin environment for this checkout, over a cached one with the dependencies.

Torch takes gigabytes, and compiled objects depend on its path, so checkouts share one copy.
"""

import argparse
import fcntl
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS = ROOT / "requirements-dev.txt"


def site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(environment)}))


def fill_cached_environment(cached: Path, pins: list[str]) -> None:
    python = cached / "bin" / "python"
    if not (python.exists() and (site_packages(cached) / "pip").exists()):
        venv.create(cached, clear=True, symlinks=True, with_pip=True)
    wanted = "\n".join([*pins, REQUIREMENTS.read_text()])
    installed = cached / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([python, "-m", "pip", "install", *pins, "-r", REQUIREMENTS], check=True)
        installed.write_text(wanted)


def make_thin_environment(thin: Path, cached: Path) -> None:
    if thin.is_symlink():
        thin.unlink()
    venv.create(thin, clear=True, symlinks=True)
    line = f"import site; site.addsitedir({str(site_packages(cached))!r})\n"
    (site_packages(thin) / "cached_dependencies.pth").write_text(line)
    for program in (cached / "bin").iterdir():
        copy = thin / "bin" / program.name
        if copy.exists() or not program.is_file():
            continue
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:
            copy.write_text(program.read_text().replace(f"{cached}/bin/", f"{thin}/bin/"))
            shutil.copymode(program, copy)
        else:
            copy.symlink_to(program)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cached", type=Path, help="the environment that holds the dependencies")
    parser.add_argument("pins", nargs="*", help="requirements besides requirements-dev.txt")
    options = parser.parse_args()
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Braid needs Python 3.10 or later; name one with `make PYTHON=...`.")
    cached = options.cached.absolute()
    cached.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{cached}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        fill_cached_environment(cached, options.pins)
    make_thin_environment(ROOT / ".venv", cached)


if __name__ == "__main__":
    main()

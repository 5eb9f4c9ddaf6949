#!/bin/bash
# Usage: make_wheel.sh PYTHON CACHE
# Writes a manylinux wheel to dist/, for that Python and its torch.
set -euo pipefail

python=$1
cache=$2
glibc=2.28
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
export BRAID_MANYLINUX=$cache/manylinux

if ! command -v micromamba >/dev/null; then
  echo "A manylinux wheel needs micromamba, which installs its old system libraries." >&2
  echo "For a wheel that serves this system alone, run: $python -m build --wheel --no-isolation" >&2
  exit 1
fi

provide() { # FOLDER PACKAGE...
  local folder=$BRAID_MANYLINUX/$1
  [ "$(cat "$folder/installed.txt" 2>/dev/null)" = "${*:2}" ] && return
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "${@:2}"
  echo "${*:2}" >"$folder/installed.txt"
}

# The system's own LLVM and headers need a newer glibc. conda-forge builds for an old one.
provide tools llvmdev=19.1 sysroot_linux-64=$glibc libstdcxx-devel_linux-64=12 \
  libgcc-devel_linux-64=12 fmt=9 xxhash zlib zstd-static
provide oldest libstdcxx-ng=8
provide "python-$version" "python=$version" auditwheel patchelf
conda_python=$BRAID_MANYLINUX/python-$version

# CMake remembers a toolchain, and `pip install .` builds in the same folder with the system's.
built=build-wheel/dist
rm -rf build-wheel
CMAKE_ARGS="--toolchain $PWD/cmake/manylinux.cmake -DBRAID_PCH_DIR=$cache/pch \
  -DPython_INCLUDE_DIR=$conda_python/include/python$version" \
  "$python" -m build --wheel --no-isolation --outdir "$built"

# Auditwheel refuses a wheel that needs anything newer. Torch brings the libraries that it excludes.
PATH=$conda_python/bin:$PATH auditwheel repair "$built"/*.whl --wheel-dir dist \
  --plat "manylinux_${glibc/./_}_$(uname -m)" --only-plat \
  --exclude 'libtorch*' --exclude libc10.so --exclude 'libgomp*'
rm -rf build-wheel

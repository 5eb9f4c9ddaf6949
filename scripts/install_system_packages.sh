#!/bin/bash
# Installs what the build needs from the system. Without apt it says what is missing.
set -euo pipefail

has_program() { command -v "$1" >/dev/null; }
has_header() { compgen -G "/usr/include/$1" >/dev/null || [ -e "/usr/local/include/$1" ]; }
has_llvm() { [ -d "${LLVM_DIR:-/usr/lib/llvm-19/lib/cmake/llvm}" ]; }
has_module() { "${PYTHON:-python3}" -c "import $1" 2>/dev/null; }
has_python_headers() {
  [ -e "$("${PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_path("include"))' \
    2>/dev/null)/Python.h" ]
}
has_tidy_headers() { [ -d "$(llvm-config-19 --includedir 2>/dev/null)/clang-tidy" ]; }
has_sanitizers() { compgen -G "$(clang-19 -print-resource-dir 2>/dev/null)/lib/*/*asan*" >/dev/null; }

packages=()
descriptions=()
need() { # PACKAGE DESCRIPTION CHECK...
  "${@:3}" || { packages+=("$1") && descriptions+=("$2"); }
}

need clang-19 "Clang 19, as clang++-19" has_program clang++-19
need llvm-19-dev "LLVM 19's static libraries (set LLVM_DIR to its lib/cmake/llvm)" has_llvm
need lld-19 "LLD 19, as ld.lld-19" has_program ld.lld-19
need g++ "g++, for its standard library and for Inductor" has_program g++
need cmake "CMake 3.22 or later" has_program cmake
need ninja-build "Ninja" has_program ninja
need ccache "ccache" has_program ccache
need git "Git" has_program git
need libfmt-dev "fmt's headers" has_header fmt/format.h
need libxxhash-dev "xxHash's header" has_header xxhash.h
need libgtest-dev "GoogleTest" has_header gtest/gtest.h
need libgmock-dev "GoogleMock" has_header gmock/gmock.h
need libzstd-dev "zstd's headers, for LLVM" has_header zstd.h
need zlib1g-dev "zlib's headers, for LLVM" has_header zlib.h
need python3-venv "Python 3.10 or later, with venv and ensurepip" has_module ensurepip
need python3-dev "Python's headers" has_python_headers
case "${1:-}" in
  lint)
    need clang-format-19 "clang-format-19" has_program clang-format-19
    need clang-tidy-19 "clang-tidy-19" has_program clang-tidy-19
    need libclang-19-dev "clang-tidy 19's headers" has_tidy_headers
    ;;
  sanitize) need libclang-rt-19-dev "Clang 19's sanitizer libraries" has_sanitizers ;;
  arm)
    need qemu-user "QEMU's user-mode emulator, as qemu-aarch64" has_program qemu-aarch64
    need mmdebstrap "mmdebstrap" has_program mmdebstrap
    need debian-archive-keyring "Debian's archive keys" \
      test -e /usr/share/keyrings/debian-archive-keyring.gpg
    ;;
esac
[ ${#packages[@]} -eq 0 ] && exit 0

give_up() {
  echo "$1 Install these, then run make again:" >&2
  printf '  - %s\n' "${descriptions[@]}" >&2
  exit 1
}

has_program apt-get || give_up "This system has no apt-get."
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if [ "$(id -u)" -ne 0 ]; then
  has_program sudo || give_up "Installing packages needs root or sudo."
  apt=(sudo "${apt[@]}")
fi
echo "Installing ${packages[*]}"
"${apt[@]}" update || echo "Some package lists did not update; trying with the others." >&2
"${apt[@]}" install -y --no-install-recommends "${packages[@]}" ||
  give_up "apt-get failed (LLVM 19 is in Debian 12, Ubuntu 24.04 and apt.llvm.org)."

#!/bin/bash
# Usage: make_arm_root.sh FOLDER
# Unpacks Debian's libraries for 64-bit Arm there. It runs none of their code, and installs nothing.
set -euo pipefail

root=$1
packages=libstdc++-12-dev,llvm-19-dev,libfmt-dev,libxxhash-dev,libgmock-dev,libzstd-dev,zlib1g-dev
[ "$(cat "$root/installed.txt" 2>/dev/null)" = "$packages" ] && exit 0

rm -rf "$root"
mkdir -p "$root"
mmdebstrap --variant=extract --architectures=arm64 --include="$packages" bookworm "$root"

# Absolute paths, in links and in LLVM's CMake package, would lead to this machine's own libraries.
find "$root" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln -sfn "$root$(readlink "$link")" "$link"
done
sed -i "s|;/usr/lib/|;$root/usr/lib/|g" "$root/usr/lib/llvm-19/lib/cmake/llvm/LLVMExports.cmake"
echo "$packages" >"$root/installed.txt"

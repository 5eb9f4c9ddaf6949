# Builds against the oldest system libraries that torch's own wheel runs on. scripts/make_wheel.sh
# installs them, and names their folder in BRAID_MANYLINUX.

set(tools $ENV{BRAID_MANYLINUX}/tools)
file(GLOB sysroot ${tools}/*-conda-linux-gnu/sysroot)
file(GLOB gcc ${tools}/lib/gcc/*-conda-linux-gnu/*)

set(CMAKE_PREFIX_PATH ${tools})
set(LLVM_DIR ${tools}/lib/cmake/llvm)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT
    "--sysroot=${sysroot} --gcc-install-dir=${gcc} -isystem ${tools}/include")
endforeach()

# A system need not have zstd. Coming first, the archive displaces the library that LLVM names.
string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT " ${tools}/lib/libzstd.a")

# Braid must share the process's C++ library with torch, and that may be as old as GCC 8's. So the
# linker sees that one first, and takes only the few newer functions from the archive.
set(oldest $ENV{BRAID_MANYLINUX}/oldest/lib/libstdc++.so.6)
set(CMAKE_CXX_STANDARD_LIBRARIES
  "-nostdlib++ ${oldest} ${gcc}/libstdc++.a -Wl,--exclude-libs,libstdc++.a -pthread -ldl")

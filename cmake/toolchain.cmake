# Defaults for the tools; anything given on the command line or in CC and CXX wins.

find_program(BRAID_CLANG clang-19)
find_program(BRAID_CLANGXX clang++-19)
if(BRAID_CLANG AND BRAID_CLANGXX AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER ${BRAID_CLANG} CACHE FILEPATH "")
  set(CMAKE_CXX_COMPILER ${BRAID_CLANGXX} CACHE FILEPATH "")
  find_program(BRAID_LLD ld.lld-19)
  if(BRAID_LLD)
    foreach(kind EXE SHARED MODULE)
      set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
    endforeach()
  endif()
endif()

# The speed is in the generated code, so -O3 would only slow the build.
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "")

# These settings let checkouts in different folders share objects and precompiled headers.
find_program(BRAID_CCACHE ccache)
if(BRAID_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${BRAID_CCACHE})
endif()

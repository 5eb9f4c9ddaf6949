cmake_minimum_required(VERSION 3.22)
include(cmake/toolchain.cmake)
project(braid VERSION 0.1.0 LANGUAGES C CXX)

option(BRAID_TESTS "Build the GoogleTest suites" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# One target a folder. A layer may include only the layers it names, and theirs.
braid_layer(support USES fmt::fmt-header-only)
target_include_directories(braid_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
braid_layer(ir USES braid_support)
braid_layer(ops USES braid_ir)
braid_layer(schedule USES braid_ir)
braid_layer(codegen USES braid_schedule PRIVATE_USES braid_llvm)
braid_layer(engine USES braid_codegen PRIVATE_USES braid_openmp)
braid_layer(runtime USES braid_engine braid_ops braid_torch)
braid_layer(fuser USES braid_runtime)

add_subdirectory(csrc/bindings)

if(BRAID_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

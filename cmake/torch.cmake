find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# LibTorch. The wheel's own CMake package demands a CUDA toolkit, so ask Python instead.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('torch').origin)"
  OUTPUT_VARIABLE torch_init OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE torch_missing)
if(torch_missing)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no torch package; install it first.")
endif()
file(REAL_PATH ${torch_init} torch_init)
cmake_path(GET torch_init PARENT_PATH TORCH_ROOT)

add_library(braid_torch INTERFACE)
target_include_directories(braid_torch SYSTEM INTERFACE
  ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
# Torch is built with NDEBUG, and some of its classes have other members without it.
target_compile_definitions(braid_torch INTERFACE NDEBUG)
target_link_libraries(braid_torch INTERFACE
  ${TORCH_ROOT}/lib/libc10.so ${TORCH_ROOT}/lib/libtorch_cpu.so)

# The very OpenMP runtime that torch loads, so that both share one pool of threads. Some wheels for
# Arm keep it beside the package, and a torch that was built from source uses the system's.
file(GLOB torch_openmp ${TORCH_ROOT}/lib/libgomp*.so* ${TORCH_ROOT}/../torch.libs/libgomp*.so*)
if(NOT torch_openmp)
  set(torch_openmp gomp)
endif()
target_link_libraries(braid_openmp INTERFACE ${torch_openmp})

find_package(fmt REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(braid_openmp INTERFACE)
if(BRAID_TORCH)
  include(cmake/torch.cmake)
else()
  target_link_libraries(braid_openmp INTERFACE gomp)
endif()

# LLVM, linked statically so that users need none.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
llvm_map_components_to_libnames(llvm_libraries orcjit scalaropts nativecodegen)
add_library(braid_llvm INTERFACE)
target_include_directories(braid_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(braid_llvm INTERFACE ${llvm_libraries})

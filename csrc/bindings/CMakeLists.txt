# Everything is built straight into the Python package, so a checkout needs no install step.
set(BRAID_PACKAGE_DIR ${PROJECT_SOURCE_DIR}/python/torch_braid CACHE PATH "Where the libraries go")
set(package ${BRAID_PACKAGE_DIR})

# libbraid.so holds every layer and needs no Python.
add_library(braid SHARED library.cpp)
# The whole of the fuser, some of which only the Python module calls.
target_link_libraries(braid PRIVATE -Wl,--whole-archive braid_fuser -Wl,--no-whole-archive)
target_compile_definitions(braid PRIVATE BRAID_LLVM_VERSION="${LLVM_PACKAGE_VERSION}")
# The disk cache tells builds apart by their ids. Kernels and operators outlive any dlclose.
target_link_options(braid PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--build-id LINKER:--gc-sections LINKER:--no-undefined LINKER:-z,nodelete)
# LLVM's package names libraries that the JIT never calls and that users may lack, such as Z3.
target_link_options(braid PRIVATE LINKER:--as-needed)
set_target_properties(braid PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
braid_precompile(braid torch)

# torch_braid._C uses the pybind11 that comes with torch, so that the two share their types.
Python_add_library(_C MODULE WITH_SOABI
  accelerating.cpp call_watcher.cpp interrupts.cpp python.cpp read_watcher.cpp shortcut.cpp
  state_guard.cpp tracing.cpp)
target_include_directories(_C PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_link_libraries(_C PRIVATE
  braid braid_torch ${TORCH_ROOT}/lib/libtorch_python.so fmt::fmt-header-only)
braid_precompile(_C torch)

set_target_properties(braid _C PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_RPATH_USE_ORIGIN ON
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../torch/lib;$ORIGIN/../torch.libs")

file(STRINGS ${TORCH_ROOT}/version.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+" TORCH_MINOR_VERSION "${version_line}")
file(CONFIGURE OUTPUT ${package}/torch_version.txt CONTENT "${TORCH_MINOR_VERSION}\n")
foreach(header braid/braid.h braid/options.h)
  configure_file(${PROJECT_SOURCE_DIR}/csrc/${header} ${package}/include/${header} COPYONLY)
endforeach()
configure_file(BraidConfig.cmake.in ${package}/cmake/BraidConfig.cmake @ONLY)

install(TARGETS braid _C LIBRARY DESTINATION .)
install(FILES ${package}/torch_version.txt DESTINATION .)
install(DIRECTORY ${package}/include ${package}/cmake DESTINATION .)

find_package(GTest REQUIRED)

set(target_table ${PROJECT_SOURCE_DIR}/csrc/codegen/targets.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${target_table})
file(STRINGS ${target_table} targets REGEX "^ *\\.name = \"")
list(TRANSFORM targets REPLACE ".*\"(.*)\".*" "\\1")

# One program for each layer that has a folder of tests.
foreach(layer support ir ops schedule codegen engine runtime fuser)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(NOT sources OR NOT TARGET braid_${layer})
    continue()
  endif()
  add_executable(${layer}_test ${sources})
  target_include_directories(${layer}_test PRIVATE .)
  target_link_libraries(${layer}_test PRIVATE braid_${layer} GTest::gmock_main)
  if(torch IN_LIST visible_from_${layer})
    target_compile_options(${layer}_test PRIVATE -fPIC)  # as the precompiled header is
    braid_precompile(${layer}_test torch)
  elseif(layer MATCHES "codegen|engine")
    target_link_libraries(${layer}_test PRIVATE braid_llvm)
  endif()
  # An emulator is slow, so there each CPU runs only the target that it chooses.
  if(layer MATCHES "codegen|engine" AND NOT CMAKE_CROSSCOMPILING)
    foreach(target IN LISTS targets)
      add_test(NAME ${layer}.${target} COMMAND ${layer}_test --gtest_brief=1)
      set_tests_properties(${layer}.${target} PROPERTIES ENVIRONMENT TORCH_BRAID_TARGET=${target})
    endforeach()
  else()
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()

target_compile_definitions(ops_test PRIVATE BRAID_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")

find_package(GTest REQUIRED)

# One program for each layer that has a folder of tests.
foreach(layer support ir ops schedule codegen engine runtime fuser)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(NOT sources)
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
  if(layer MATCHES "codegen|engine")
    foreach(target avx512 avx2 portable)
      add_test(NAME ${layer}.${target} COMMAND ${layer}_test --gtest_brief=1)
      set_tests_properties(${layer}.${target} PROPERTIES ENVIRONMENT TORCH_BRAID_TARGET=${target})
    endforeach()
  else()
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()

target_compile_definitions(ops_test PRIVATE BRAID_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")

# Only products differ on this target.
add_test(NAME engine.avx512bf16 COMMAND engine_test --gtest_brief=1 --gtest_filter=MatMul.*)
set_tests_properties(engine.avx512bf16 PROPERTIES ENVIRONMENT TORCH_BRAID_TARGET=avx512bf16)

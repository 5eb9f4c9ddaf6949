set(BRAID_PCH_DIR ${CMAKE_BINARY_DIR}/pch CACHE PATH "Precompiled headers; checkouts may share it")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fvisibility=hidden)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Torch is built by GCC, whose mangling of constrained templates Clang 18 departed from.
  add_compile_options(-fclang-abi-compat=17 -Wno-missing-designated-field-initializers)
endif()

# Precompiles cmake/pch/NAME.h for TARGET. CMake's own support builds one copy for each target and
# names it by absolute path, which defeats ccache.
function(braid_precompile target name)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    return()
  endif()
  set(includes_standard "")
  set(includes_llvm ${LLVM_INCLUDE_DIRS})
  if(BRAID_TORCH)
    get_target_property(includes_torch braid_torch INTERFACE_INCLUDE_DIRECTORIES)
  endif()
  list(TRANSFORM includes_${name} PREPEND -isystem OUTPUT_VARIABLE flags)
  if(name STREQUAL torch)
    list(APPEND flags -DNDEBUG)
  endif()
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  separate_arguments(build_flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
  get_directory_property(options COMPILE_OPTIONS)
  list(APPEND flags -std=c++20 -fPIC -DFMT_HEADER_ONLY=1 ${build_flags} ${options})

  set(source ${PROJECT_SOURCE_DIR}/cmake/pch/${name}.h)
  file(READ ${source} text)
  file(TIMESTAMP ${TORCH_ROOT}/version.py torch_installed)
  string(SHA1 key "${text} ${flags} ${CMAKE_CXX_COMPILER_VERSION} ${torch_installed}")
  set(header ${BRAID_PCH_DIR}/${name}-${key}.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  if(NOT EXISTS ${header}.pch)
    message(STATUS "Precompiling ${name}.h")
    file(WRITE ${header} "${text}")
    execute_process(
      COMMAND ${CMAKE_CXX_COMPILER} ${flags} -fpch-instantiate-templates -Xclang -fno-pch-timestamp
              -x c++-header ${header} -o ${header}.pch
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  target_compile_options(${target} PRIVATE "SHELL:-include-pch ${header}.pch")
endfunction()

# `make lint` builds this target, which checks that each layer includes only those that it uses.
add_custom_target(check_includes)

# Makes the static library braid_NAME from csrc/NAME.
function(braid_layer name)
  cmake_parse_arguments(arg "" "" "USES;PRIVATE_USES" ${ARGN})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS csrc/${name}/*.cpp csrc/${name}/*.h)
  add_library(braid_${name} STATIC ${files})
  set_target_properties(braid_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(braid_${name} PUBLIC ${PROJECT_SOURCE_DIR}/csrc)
  target_link_libraries(braid_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE_USES})

  set(visible ${name})
  foreach(used ${arg_USES})
    string(REPLACE braid_ "" used ${used})
    list(APPEND visible ${used} ${visible_from_${used}})
  endforeach()
  set(visible_from_${name} ${visible} PARENT_SCOPE)
  add_custom_target(check_includes_${name}
    COMMAND ${CMAKE_COMMAND} -DLAYER=${name} "-DALLOWED=${visible}"
            -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake
    VERBATIM)
  add_dependencies(check_includes check_includes_${name})

  if(torch IN_LIST visible)
    braid_precompile(braid_${name} torch)
  elseif(braid_llvm IN_LIST arg_PRIVATE_USES)
    braid_precompile(braid_${name} llvm)
  else()
    braid_precompile(braid_${name} standard)
  endif()
endfunction()

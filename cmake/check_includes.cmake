# Fails if a file of csrc/LAYER includes a layer that is not in the list ALLOWED.
cmake_minimum_required(VERSION 3.22)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
file(GLOB_RECURSE files ${root}/csrc/${LAYER}/*.cpp ${root}/csrc/${LAYER}/*.h)
foreach(file ${files})
  file(STRINGS ${file} lines REGEX "^#include \"[a-z]+/")
  foreach(line ${lines})
    string(REGEX REPLACE "^#include \"([a-z]+)/.*" "\\1" included "${line}")
    if(NOT included IN_LIST ALLOWED)
      message(SEND_ERROR "${file} includes ${included}/, which ${LAYER} does not use.")
    endif()
  endforeach()
endforeach()

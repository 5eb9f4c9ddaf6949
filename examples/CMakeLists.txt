cmake_minimum_required(VERSION 3.22)
project(braid_examples LANGUAGES CXX)

# Pass -DCMAKE_PREFIX_PATH=$(python -c 'import torch_braid; print(torch_braid.cmake_prefix_path)')
find_package(Braid REQUIRED)
find_package(Threads REQUIRED)

add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE Braid::braid Threads::Threads)

add_executable(simulate simulate.cpp)
target_link_libraries(simulate PRIVATE Braid::braid)

cmake_minimum_required(VERSION 3.22)
project(Shoal VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Trains neural networks across processes, GPUs and machines")

option(SHOAL_TESTS "Build the tests, examples and benchmarks" ON)
option(SHOAL_CUDA "Build for NVIDIA GPUs too" OFF)
option(SHOAL_PYTHON "Build the Python package" OFF)
option(SHOAL_WERROR "Treat warnings as errors" OFF)
option(SHOAL_UNITY "Compile a folder's files in batches, which halves a whole build" ON)
set(SHOAL_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
if(SHOAL_CUDA)
  include(cmake/Cuda.cmake)
endif()
include(cmake/Room.cmake)

foreach(room engine ops graph net scheduler server data watch kvstore worker launch bindings)
  add_subdirectory(${room})
endforeach()

if(SHOAL_PYTHON)
  add_subdirectory(bindings/python)
endif()

# A wheel has its own layout.
if(NOT SKBUILD)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()

if(SHOAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

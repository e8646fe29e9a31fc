# find_package(Shoal) gives Shoal::shoal for the C++20 API, and Shoal::mxnet for MXNet's C and C++11
# interfaces. Neither needs another package.
include(${CMAKE_CURRENT_LIST_DIR}/ShoalTargets.cmake)

# find_package(Shoal) gives Shoal::shoal for the C++20 API, and Shoal::mxnet for MXNet's C and C++11
# interfaces. Neither needs another package.

# The targets find the prefix from their own folder, which may be reached by a link such as /lib.
get_filename_component(_shoal_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_shoal_folder}/ShoalTargets.cmake")
unset(_shoal_folder)

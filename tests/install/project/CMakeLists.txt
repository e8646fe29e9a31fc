# A user's project. It knows Shoal only as an installed package.
cmake_minimum_required(VERSION 3.16)
project(Outside CXX)

find_package(Shoal 0.1 REQUIRED)

add_executable(train train.cc)
target_link_libraries(train PRIVATE Shoal::shoal)

add_executable(mxnet_program mxnet_program.cc)
target_link_libraries(mxnet_program PRIVATE Shoal::mxnet)
set_target_properties(mxnet_program PROPERTIES CXX_STANDARD 11)

# The target mxnet_cpp: the headers in ../include, and those that are made here in build/include.
set(generated ${PROJECT_BINARY_DIR}/include/mxnet-cpp)

add_executable(make_op_header make_op_header.cc)
target_link_libraries(make_op_header PRIVATE shoal_shared fmt::fmt)
# An unchanged op.h keeps its time, so that a new library does not recompile every program.
add_custom_command(OUTPUT ${generated}/op.h
  COMMAND make_op_header > op.h.new
  COMMAND ${CMAKE_COMMAND} -E copy_if_different op.h.new ${generated}/op.h
  DEPENDS make_op_header
  COMMENT "Generating mxnet-cpp/op.h")
add_custom_target(mxnet_cpp_op_header ALL DEPENDS ${generated}/op.h)

# MXNet has a second header for these classes, which some programs include.
foreach(name io kvstore monitor operator)
  file(CONFIGURE OUTPUT ${generated}/${name}.hpp CONTENT "#include \"mxnet-cpp/${name}.h\"\n")
endforeach()

add_library(mxnet_cpp INTERFACE)
target_include_directories(mxnet_cpp INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bindings/include>
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
# Without the C++20 that Shoal's own headers ask for.
target_link_libraries(mxnet_cpp INTERFACE $<LINK_ONLY:shoal_shared>)
add_dependencies(mxnet_cpp mxnet_cpp_op_header)

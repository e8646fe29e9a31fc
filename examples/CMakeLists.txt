# Each .cc file is a program that sees only the public headers and the shared library, and a test
# that passes if it exits with 0.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE shoal_shared)
  add_test(NAME examples/${name} COMMAND example_${name})
  set_tests_properties(examples/${name} PROPERTIES LABELS examples TIMEOUT 300)
endforeach()

# tests/mxnet_cpp builds and runs this one outside the tree.
add_executable(example_fashion_mnist mxnet_cpp/fashion_mnist.cc)
target_link_libraries(example_fashion_mnist PRIVATE mxnet_cpp)
set_target_properties(example_fashion_mnist PROPERTIES CXX_STANDARD 11 EXCLUDE_FROM_ALL ON)

# Every build compiles the fuzzer, and the preset "fuzz" links it with libFuzzer.
add_library(shoal_fuzzer OBJECT messages.cc)
target_link_libraries(shoal_fuzzer PRIVATE shoal_kvstore)
if(NOT SHOAL_SANITIZE MATCHES "fuzzer")
  return()
endif()

# The few files that the cores need of the larger folders, which would take minutes to build.
file(GLOB parts ${PROJECT_SOURCE_DIR}/ops/optimizer*.cc ${PROJECT_SOURCE_DIR}/server/*.cc)
foreach(part kvstore/client_core kvstore/courier kvstore/norm_adder kvstore/relay ops/parallel ops/settings
             ops/cpu_kernel ops/sum_cpu ops/no_cuda/kernels)
  list(APPEND parts ${PROJECT_SOURCE_DIR}/${part}.cc)
endforeach()
add_executable(message_fuzzer messages.cc ${parts})
target_include_directories(message_fuzzer PRIVATE
  $<TARGET_PROPERTY:shoal_kvstore,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(message_fuzzer PRIVATE SHOAL_BASELINE_ISA)
target_link_libraries(message_fuzzer PRIVATE shoal_scheduler OpenMP::OpenMP_CXX)
target_link_options(message_fuzzer PRIVATE -fsanitize=fuzzer)

if(NOT SHOAL_CUDA)
  return()
endif()

# The same tests make two programs: gpu_test, for a machine with a GPU, and simulated_gpu_test.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(gpu_tests OBJECT ${sources})
target_link_libraries(gpu_tests PUBLIC shoal_test_cases shoal_test_process nlohmann_json::nlohmann_json)
target_compile_options(gpu_tests PRIVATE -O0)
set_target_properties(gpu_tests PROPERTIES UNITY_BUILD ${SHOAL_UNITY})

add_executable(gpu_test)
target_link_libraries(gpu_test PRIVATE gpu_tests)
add_dependencies(gpu_test shoal)
shoal_discover_tests(gpu TEST_PREFIX gpu/)

add_subdirectory(simulator)
add_subdirectory(simulated)

shoal_test(bindings shoal_shared shoal_test_process)
target_compile_definitions(bindings_test PRIVATE
  SHOAL_PARITY_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
  SHOAL_SHARED_LIBRARY="$<TARGET_FILE:shoal_shared>"
  SHOAL_C_PROGRAM="$<TARGET_FILE:c_api_job>")
add_dependencies(bindings_test shoal c_api_job)

add_executable(c_api_job c_api_job.c)
target_link_libraries(c_api_job PRIVATE shoal_shared)
target_compile_options(c_api_job PRIVATE -std=c99 -pedantic-errors -Wall -Wextra -Wstrict-prototypes)

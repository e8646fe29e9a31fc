shoal_test(parity shoal_test_process nlohmann_json::nlohmann_json)
add_dependencies(parity_test shoal)
target_compile_definitions(parity_test PRIVATE SHOAL_PARITY_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

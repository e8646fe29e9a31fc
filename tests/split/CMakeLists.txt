shoal_test(split shoal_test_process nlohmann_json::nlohmann_json)
add_dependencies(split_test shoal)

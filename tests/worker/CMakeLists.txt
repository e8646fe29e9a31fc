shoal_test(worker shoal_worker nlohmann_json::nlohmann_json)

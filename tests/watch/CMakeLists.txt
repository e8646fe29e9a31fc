shoal_test(watch shoal_watch nlohmann_json::nlohmann_json)

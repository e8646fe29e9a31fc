shoal_test(graph shoal_graph nlohmann_json::nlohmann_json)

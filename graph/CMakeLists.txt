shoal_room(graph USES ops LIBRARIES nlohmann_json::nlohmann_json)

shoal_room(watch USES net data LIBRARIES nlohmann_json::nlohmann_json PkgConfig::prometheus)

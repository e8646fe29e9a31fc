shoal_room(engine LIBRARIES OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json)
target_link_libraries(shoal_engine PUBLIC Threads::Threads fmt::fmt PkgConfig::glog)
target_include_directories(shoal_engine SYSTEM PUBLIC ${RANDOM123_INCLUDE_DIR})

protobuf_generate_cpp(events_source events_header tensorboard.proto)
# Generated code is not held to our warnings.
set_source_files_properties(${events_source} PROPERTIES COMPILE_OPTIONS "-w;-O0")

shoal_room(worker USES graph kvstore data
           LIBRARIES nlohmann_json::nlohmann_json PkgConfig::isal protobuf::libprotobuf-lite ZLIB::ZLIB
           SOURCES ${events_source} ${events_header})
target_include_directories(shoal_worker SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Its loops run over every score of every batch, and need the vectoriser.
set_source_files_properties(score.cc PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")

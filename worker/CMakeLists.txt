shoal_room(worker USES graph kvstore data LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)
# Its loops run over every score of every batch, and need the vectoriser.
set_source_files_properties(score.cc PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")

shoal_room(data USES engine LIBRARIES nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ZLIB::ZLIB)
# These loops run over every value of every batch, and need the vectoriser.
set_source_files_properties(convert.cc file_datasets.cc synthetic.cc PROPERTIES COMPILE_OPTIONS -O3)

shoal_room(data USES engine LIBRARIES nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ZLIB::ZLIB
           PkgConfig::jpeg PkgConfig::png)
# These loops run over every value of every batch, and need the vectoriser.
set_source_files_properties(convert.cc file_datasets.cc synthetic.cc PROPERTIES COMPILE_OPTIONS -O3)
if(SHOAL_SANITIZE)
  set_source_files_properties(image_kernels.cc PROPERTIES COMPILE_OPTIONS -DSHOAL_BASELINE_ISA)
else()
  set_source_files_properties(image_kernels.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
endif()

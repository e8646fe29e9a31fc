# Every build compiles the fuzzers, and the preset "fuzz" links them with libFuzzer.
add_library(shoal_fuzzer OBJECT files.cc messages.cc no_kernels.cc)
target_link_libraries(shoal_fuzzer PRIVATE shoal_worker)
if(NOT SHOAL_SANITIZE MATCHES "fuzzer")
  return()
endif()

# What the fuzzers need of the larger folders, which would take many minutes to build whole.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB operators ${root}/ops/*.cc)
list(FILTER operators EXCLUDE REGEX "_cpu\\.cc$|onednn")
file(GLOB parts ${root}/server/*.cc)
foreach(part data/atomic_file data/convert data/csv data/csv_cells data/csv_layout data/idx
             data/click_dataset data/click_lines
             data/image_list data/line_file data/mapped_file data/npy_file data/npy_header data/params
             data/params_mxnet data/recordio data/safetensors data/table data/text_lines
             graph/graph graph/infer graph/node graph/symbol graph/symbol_json
             kvstore/client_core kvstore/courier kvstore/norm_adder kvstore/relay kvstore/row_desk
             ops/no_cuda/kernels ops/optimizer_cpu ops/sum_cpu worker/table_file)
  list(APPEND parts ${root}/${part}.cc)
endforeach()
add_library(shoal_fuzzed STATIC no_kernels.cc ${operators} ${parts})
foreach(source ${operators} ${parts})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
set_target_properties(shoal_fuzzed PROPERTIES UNITY_BUILD ${SHOAL_UNITY} UNITY_BUILD_MODE GROUP)
target_include_directories(shoal_fuzzed PUBLIC
  $<TARGET_PROPERTY:shoal_worker,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(shoal_fuzzed PUBLIC SHOAL_BASELINE_ISA)
target_compile_options(shoal_fuzzed PUBLIC -O0)
target_link_libraries(shoal_fuzzed PUBLIC shoal_scheduler absl::flat_hash_map OpenMP::OpenMP_CXX ZLIB::ZLIB)
target_link_options(shoal_fuzzed INTERFACE -fsanitize=fuzzer)

foreach(input file message)
  add_executable(${input}_fuzzer ${input}s.cc)
  target_link_libraries(${input}_fuzzer PRIVATE shoal_fuzzed)
endforeach()

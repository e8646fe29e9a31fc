protobuf_generate_cpp(agent_source agent_header agent.proto)
# Generated code is not held to our warnings.
set_source_files_properties(${agent_source} PROPERTIES COMPILE_OPTIONS "-w;-O0")

shoal_room(launch USES worker scheduler server
           LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::sodium protobuf::libprotobuf-lite
           SOURCES ${agent_source} ${agent_header} EXCLUDE "/main\\.cc$")
target_include_directories(shoal_launch SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# CLI11 takes most of its time in the optimiser, and reads a few words once.
set_source_files_properties(command_line.cc config_file.cc flag_parser.cc status.cc
  PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(this_host.cc PROPERTIES
  COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")

set(gpu_support "none (configure with -DSHOAL_CUDA=ON)")
if(SHOAL_CUDA)
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
  set(gpu_support "CUDA ${CUDAToolkit_VERSION} for ${architectures}, with cuDNN, cuBLASLt, NCCL, NVTX")
endif()
set_property(SOURCE features.cc PROPERTY COMPILE_DEFINITIONS
  SHOAL_ONEDNN_VERSION="${dnnl_VERSION}" SHOAL_GPU_SUPPORT="${gpu_support}"
  SHOAL_ZMQ_VERSION="${zmq_VERSION}" SHOAL_MPI_VERSION="${MPI_C_VERSION}"
  SHOAL_JPEG_VERSION="${jpeg_VERSION}" SHOAL_PNG_VERSION="${png_VERSION}"
  SHOAL_PROMETHEUS_VERSION="${prometheus_VERSION}"
  SHOAL_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

add_executable(shoal main.cc)
target_link_libraries(shoal PRIVATE shoal_launch)

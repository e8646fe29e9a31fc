protobuf_generate_cpp(agent_source agent_header agent.proto)
# Generated code is not held to our warnings.
set_source_files_properties(${agent_source} PROPERTIES COMPILE_OPTIONS "-w;-O0")

shoal_room(launch USES worker scheduler server
           LIBRARIES CLI11::CLI11 PkgConfig::sodium protobuf::libprotobuf-lite
           SOURCES ${agent_source} ${agent_header} EXCLUDE "/main\\.cc$")
target_include_directories(shoal_launch SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# CLI11 takes most of its time in the optimiser, and reads a few words once.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(this_host.cc PROPERTIES
  COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")

add_executable(shoal main.cc)
target_link_libraries(shoal PRIVATE shoal_launch)

protobuf_generate_cpp(wire_source wire_header wire.proto)
# Generated code is not held to our warnings.
set_source_files_properties(${wire_source} PROPERTIES COMPILE_OPTIONS -w)

shoal_room(net USES engine LIBRARIES PkgConfig::sodium PkgConfig::zmq protobuf::libprotobuf-lite
           SOURCES ${wire_source} ${wire_header})
target_include_directories(shoal_net SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Its loops vectorise only so.
set_source_files_properties(compression.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

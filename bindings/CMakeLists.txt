shoal_room(bindings USES worker)

# libshoal.so: the C functions, and nothing else of what they use.
add_library(shoal_shared SHARED $<TARGET_OBJECTS:shoal_bindings>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(shoal_shared PROPERTIES
  OUTPUT_NAME shoal LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports})
target_include_directories(shoal_shared INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_link_libraries(shoal_shared PRIVATE shoal_bindings)
# Its threads and its handler at exit outlive a dlclose.
target_link_options(shoal_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/mxnet_cpp/CMakeLists.txt)
  add_subdirectory(mxnet_cpp)
endif()

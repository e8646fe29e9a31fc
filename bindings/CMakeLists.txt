shoal_room(bindings USES worker)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# libshoal.so: the C functions, and nothing else of what they use.
add_library(shoal_shared SHARED $<TARGET_OBJECTS:shoal_bindings>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(shoal_shared PROPERTIES
  OUTPUT_NAME shoal LINK_DEPENDS ${exports} BUILD_RPATH_USE_ORIGIN ON)
target_include_directories(shoal_shared INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_link_libraries(shoal_shared PRIVATE shoal_bindings)
# Its threads and its handler at exit outlive a dlclose.
target_link_options(shoal_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)

# The loader starts the last library first. As options, those that load OpenMP come before this one.
add_library(shoal_short_spins SHARED short_spins.c)
target_link_options(shoal_shared PRIVATE
  LINKER:--no-as-needed $<TARGET_LINKER_FILE:DNNL::dnnl> ${OpenMP_gomp_LIBRARY})
target_link_libraries(shoal_shared PRIVATE shoal_short_spins)

add_subdirectory(mxnet_cpp)

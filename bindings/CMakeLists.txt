shoal_room(bindings USES worker)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# libshoal.so: the C functions and the public C++ API, and nothing else of what they use.
add_library(shoal_shared SHARED)
get_property(rooms GLOBAL PROPERTY SHOAL_PUBLIC_ROOMS)
foreach(room ${rooms})
  # As objects, because the linker takes from an archive only what something refers to.
  target_sources(shoal_shared PRIVATE $<TARGET_OBJECTS:shoal_${room}>)
  set(folder ${PROJECT_SOURCE_DIR}/${room}/include)
  target_include_directories(shoal_shared INTERFACE $<BUILD_INTERFACE:${folder}>)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${folder}/shoal/*.h)
  list(APPEND public_headers ${headers})
endforeach()
target_link_libraries(shoal_shared PRIVATE shoal_bindings)
target_compile_features(shoal_shared INTERFACE cxx_std_20)

set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set(write_exports ${PROJECT_SOURCE_DIR}/cmake/WriteExports.cmake)
add_custom_command(OUTPUT ${exports}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${public_headers}" -DOUTPUT=${exports} -P ${write_exports}
  DEPENDS ${public_headers} ${write_exports} VERBATIM)
target_sources(shoal_shared PRIVATE ${exports})

# Before 1.0, each minor version has an ABI of its own.
set_target_properties(shoal_shared PROPERTIES
  OUTPUT_NAME shoal LINK_DEPENDS ${exports} BUILD_RPATH_USE_ORIGIN ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(shoal_shared PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections
  LINKER:-Bsymbolic-functions # Its calls stay within it, even beside another copy of Shoal.
  LINKER:-z,nodelete)         # Its threads and its handler at exit outlive a dlclose.

# The loader starts the last library first, so those that load OpenMP come before this one.
add_library(shoal_short_spins SHARED short_spins.c)
target_link_options(shoal_shared PRIVATE
  LINKER:--push-state,--no-as-needed $<TARGET_LINKER_FILE:DNNL::dnnl> ${OpenMP_gomp_LIBRARY}
  $<TARGET_LINKER_FILE:shoal_short_spins> LINKER:--pop-state)
target_link_libraries(shoal_shared PRIVATE shoal_short_spins)

add_subdirectory(mxnet_cpp)

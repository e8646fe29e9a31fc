# shoal_room(NAME [USES room...] [LIBRARIES target...] [SOURCES file...] [EXCLUDE regex])
#
# Builds the current folder's .cc files as the library shoal_NAME. The source root is on no
# include path: a room sees "other/header.h" only through a link that USES passes on, so an
# include against the layering does not compile. It adds the files in cuda/, or in a build without
# CUDA their stand-ins in no_cuda/. A room with an include/ joins the list SHOAL_PUBLIC_ROOMS.
function(shoal_room name)
  cmake_parse_arguments(room "" "EXCLUDE" "USES;LIBRARIES;SOURCES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  if(room_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${room_EXCLUDE})
  endif()
  file(GLOB with_cuda CONFIGURE_DEPENDS cuda/*.cc cuda/*.cu)
  file(GLOB without_cuda CONFIGURE_DEPENDS no_cuda/*.cc)
  add_library(shoal_${name} STATIC ${sources} ${room_SOURCES})
  set_target_properties(shoal_${name} PROPERTIES UNITY_BUILD ${SHOAL_UNITY})
  # The tests' simulator and fuzzers replace some of these, file by file.
  set_source_files_properties(${with_cuda} ${without_cuda} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(SHOAL_CUDA AND with_cuda)
    target_sources(shoal_${name} PRIVATE ${with_cuda})
    target_link_libraries(shoal_${name} PRIVATE shoal_cuda)
    # So that the stand-ins are compiled and linted in every build.
    add_library(shoal_${name}_no_cuda OBJECT ${without_cuda})
    target_link_libraries(shoal_${name}_no_cuda PRIVATE shoal_${name})
  else()
    target_sources(shoal_${name} PRIVATE ${without_cuda})
  endif()

  set(view ${PROJECT_BINARY_DIR}/rooms/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  target_include_directories(shoal_${name} PUBLIC ${view})
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(shoal_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
    set_property(GLOBAL APPEND PROPERTY SHOAL_PUBLIC_ROOMS ${name})
  endif()

  list(TRANSFORM room_USES PREPEND shoal_)
  target_link_libraries(shoal_${name} PUBLIC ${room_USES} PRIVATE ${room_LIBRARIES})
endfunction()

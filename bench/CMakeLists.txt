# Each .cc file is a program of the same name.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE shoal_worker)
endforeach()

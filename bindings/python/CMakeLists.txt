find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The package is put together in python/shoal of the build folder, where tests import it.
set(package ${PROJECT_BINARY_DIR}/python/shoal)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(shoal_core NB_DOMAIN shoal NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(shoal_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                            UNITY_BUILD ${SHOAL_UNITY})
target_compile_options(nanobind-static PRIVATE -w)
set_source_files_properties(module.cc PROPERTIES
  COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(shoal_core PRIVATE shoal_launch)
# Nothing of the rooms may meet a namesake in another extension.
target_link_options(shoal_core PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS shoal/*.py shoal/*.pyi)
set(operators ${package}/nd.py ${package}/sym.py)
add_custom_command(OUTPUT ${operators}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/shoal ${package}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_operators.py $<TARGET_FILE:shoal_core>
  DEPENDS shoal_core write_operators.py ${modules}
  COMMENT "Writing the Python package" VERBATIM)
add_custom_target(shoal_python ALL DEPENDS ${operators})
add_dependencies(shoal_python shoal)

if(SKBUILD)
  install(TARGETS shoal_core LIBRARY DESTINATION shoal)
  install(FILES ${operators} DESTINATION shoal)
  install(TARGETS shoal RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  # Where CUDA's libraries are loaded from.
  set_target_properties(shoal shoal_core PROPERTIES INSTALL_RPATH "${CMAKE_BUILD_RPATH}")
endif()

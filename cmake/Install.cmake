# What `cmake --install` gives. Its files find each other by relative paths, so the prefix can move.
set(CMAKE_INSTALL_DOCDIR share/doc/shoal CACHE PATH "The manual")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The same search path serves in the build folder. One that is rewritten on installing would end
# there in an empty entry, which the loader takes for the working directory.
set_target_properties(shoal shoal_shared PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET shoal shoal_shared APPEND PROPERTY INSTALL_RPATH ${CMAKE_BUILD_RPATH})
set_property(TARGET shoal_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN)

set_target_properties(shoal_shared PROPERTIES EXPORT_NAME shoal)
set_target_properties(shoal_short_spins PROPERTIES EXPORT_NAME short_spins)
set_target_properties(mxnet_cpp PROPERTIES EXPORT_NAME mxnet)
install(TARGETS shoal)
install(TARGETS shoal_shared shoal_short_spins mxnet_cpp EXPORT Shoal
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

get_property(rooms GLOBAL PROPERTY SHOAL_PUBLIC_ROOMS)
list(TRANSFORM rooms APPEND /include/ OUTPUT_VARIABLE public_folders)
install(DIRECTORY ${public_folders} ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Shoal)
install(EXPORT Shoal NAMESPACE Shoal:: FILE ShoalTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ShoalConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ShoalConfig.cmake ${PROJECT_BINARY_DIR}/ShoalConfigVersion.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/shoal.pc.in shoal.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shoal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# A program must have the sanitizers of the library that it links.
if(SHOAL_SANITIZE)
  set(sanitize -fsanitize=${SHOAL_SANITIZE})
endif()
set(environment CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} LDFLAGS=${sanitize})

function(shoal_install_test name script)
  add_test(NAME Install.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(Install.${name} PROPERTIES
    LABELS install TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

shoal_install_test(AMovedPrefixServesCMakeAndPkgConfig moved_prefix.sh
                   ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
shoal_install_test(TheDebListsWhatItNeeds package.sh ${PROJECT_BINARY_DIR})
shoal_install_test(TheLibraryExportsWhatTheHeadersDeclare exports.py
                   ${PROJECT_SOURCE_DIR} $<TARGET_FILE:shoal_shared>)

# So that the outside project's files are linted.
add_library(shoal_outside_project OBJECT EXCLUDE_FROM_ALL project/mxnet_program.cc project/train.cc)
target_link_libraries(shoal_outside_project PRIVATE mxnet_cpp shoal_shared)

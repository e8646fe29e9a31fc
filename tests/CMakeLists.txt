find_package(GTest REQUIRED)
include(GoogleTest)

add_library(shoal_test_support INTERFACE)
target_include_directories(shoal_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shoal_test_support INTERFACE GTest::gmock GTest::gtest_main shoal_engine)

add_library(shoal_test_cases STATIC support/tensor_cases.cc)
target_link_libraries(shoal_test_cases PUBLIC shoal_test_support shoal_graph)
target_compile_options(shoal_test_cases PRIVATE -O0)

add_library(shoal_test_process STATIC support/cluster.cc support/process.cc)
set_source_files_properties(support/cluster.cc PROPERTIES
  COMPILE_DEFINITIONS SHOAL_CLUSTER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/support/cluster.sh")
target_link_libraries(shoal_test_process PUBLIC shoal_test_support shoal_launch)
target_compile_options(shoal_test_process PRIVATE -O0)

# shoal_discover_tests(NAME option...) gives CTest the tests of NAME_test, labelled NAME.
function(shoal_discover_tests name)
  gtest_discover_tests(${name}_test ${ARGN} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${name} TIMEOUT 300
               ENVIRONMENT SHOAL_TEST_DATA=${PROJECT_SOURCE_DIR}/../shared/data)
endfunction()

# shoal_test(NAME library...) builds the current folder's .cc files as NAME_test, labelled NAME.
function(shoal_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE shoal_test_support ${ARGN})
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ${SHOAL_UNITY})
  shoal_discover_tests(${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

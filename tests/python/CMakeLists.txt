if(NOT SHOAL_PYTHON)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

# Each file is one test. That of PyTorch runs in SHOAL_TORCH_PYTHON, if the environment names one.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  set(python ${Python_EXECUTABLE})
  if(name STREQUAL test_torch)
    set(python sh -c "exec \"\${SHOAL_TORCH_PYTHON:-$0}\" \"$@\"" ${python})
  endif()
  add_test(NAME python/${name} COMMAND ${python} -m pytest -q -ra -p no:cacheprovider ${file})
  # pytest exits with 5 if it has skipped a whole file.
  set_tests_properties(python/${name} PROPERTIES LABELS python TIMEOUT 600 SKIP_RETURN_CODE 5
    ENVIRONMENT_MODIFICATION
    "PYTHONPATH=set:${PROJECT_BINARY_DIR}/python;PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin")
endforeach()

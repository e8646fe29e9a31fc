shoal_test(mxnet_cpp mxnet_cpp)

add_test(NAME MxnetCpp.AProgramBuiltOutsideTheTreeTrainsOnServers
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/outside_the_tree.sh ${PROJECT_SOURCE_DIR}
                 ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
add_test(NAME MxnetCpp.OperatorFunctionsHaveMxnetsSignatures
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/signatures.py
                 ${PROJECT_BINARY_DIR}/include/mxnet-cpp/op.h)
set_tests_properties(MxnetCpp.AProgramBuiltOutsideTheTreeTrainsOnServers
                     MxnetCpp.OperatorFunctionsHaveMxnetsSignatures
  PROPERTIES LABELS mxnet_cpp TIMEOUT 300 SKIP_RETURN_CODE 77)

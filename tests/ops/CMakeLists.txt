shoal_test(ops shoal_test_cases)

add_executable(operator_reference ${PROJECT_SOURCE_DIR}/scripts/operator_reference.cc)
target_link_libraries(operator_reference PRIVATE shoal_ops)
add_test(NAME Docs.TheOperatorReferenceIsCurrent
         COMMAND sh -c [["$0" | diff "$1" -]] $<TARGET_FILE:operator_reference>
                 ${PROJECT_SOURCE_DIR}/docs/operators.md)
set_tests_properties(Docs.TheOperatorReferenceIsCurrent PROPERTIES LABELS docs)

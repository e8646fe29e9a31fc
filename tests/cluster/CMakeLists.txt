shoal_test(cluster shoal_test_process)
add_dependencies(cluster_test shoal)

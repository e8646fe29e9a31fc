# The tests in this folder need what only the simulator has, such as its counters and faults.
shoal_test(simulated_gpu gpu_tests gpu_simulator)
add_dependencies(simulated_gpu_test shoal-simulated)

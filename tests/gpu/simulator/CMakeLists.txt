find_package(Boost REQUIRED COMPONENTS context)

# Objects, so that they are linked before the members of the archives that they stand in for.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/cuda/*.cu)
add_library(gpu_simulator OBJECT ${sources} ${kernels})
target_include_directories(gpu_simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_simulator PUBLIC shoal_ops shoal_cuda Boost::context)
# A GPU faults at a misaligned load, and so must the host.
set(checks -fsanitize=alignment -fsanitize-undefined-trap-on-error)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;gpu/simulator/device_code.h;-O1;-fno-strict-aliasing;-Wno-unknown-pragmas;${checks}")
target_link_options(gpu_simulator INTERFACE -rdynamic)

add_executable(shoal-simulated ${PROJECT_SOURCE_DIR}/launch/main.cc)
target_link_libraries(shoal-simulated PRIVATE gpu_simulator shoal_launch)

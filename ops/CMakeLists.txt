shoal_room(ops USES engine LIBRARIES DNNL::dnnl OpenMP::OpenMP_CXX)

file(GLOB cpu_kernels CONFIGURE_DEPENDS *_cpu.cc)
set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(SHOAL_SANITIZE)
  set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS -DSHOAL_BASELINE_ISA)
endif()
# No loop in these begins where a thread's share does, so any number of threads rounds alike.
set_property(SOURCE recurrence_cpu.cc small_product_cpu.cc winograd_cpu.cc
             APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast)

# cuDNN's headers take minutes to optimise, and a captured graph does not run them.
set_source_files_properties(cuda/cudnn_graph.cc PROPERTIES COMPILE_OPTIONS -O0)

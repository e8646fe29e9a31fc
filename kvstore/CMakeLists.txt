shoal_room(kvstore USES net ops scheduler server watch LIBRARIES MPI::MPI_C PkgConfig::munge)
target_compile_definitions(shoal_kvstore PRIVATE OMPI_SKIP_MPICXX)

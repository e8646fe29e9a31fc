# The target `package`: a .deb of what Install.cmake installs.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The Shoal project" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
"The shoal command, and the library with its headers: Shoal's C++20 API, and
MXNet 1.x's C and C++ interfaces.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONFLICTS libdmlc-dev) # It has dmlc/logging.h too.

# What is read, run or loaded at run time, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "dataset-fashion-mnist, openssh-client")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "munge, openmpi-bin, rsync, slurm-client")
if(SHOAL_CUDA)
  set(major ${CUDAToolkit_VERSION_MAJOR})
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS
    ", libcublas-${major}-${CUDAToolkit_VERSION_MINOR} | libcublaslt${major}"
    ", libcudnn9-cuda-${major}, libnccl2")
endif()

include(CPack)

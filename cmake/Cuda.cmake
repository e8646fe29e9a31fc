set(SHOAL_CUDA_ARCHITECTURES 90 CACHE STRING
    "As for CMAKE_CUDA_ARCHITECTURES, such as 80;90, or all for the toolkit's from sm_80 up")

find_package(CUDAToolkit 12.1 REQUIRED)
set(CMAKE_CUDA_ARCHITECTURES ${SHOAL_CUDA_ARCHITECTURES})
if(SHOAL_CUDA_ARCHITECTURES STREQUAL all)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code
                  OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" CMAKE_CUDA_ARCHITECTURES ${listed})
  list(FILTER CMAKE_CUDA_ARCHITECTURES EXCLUDE REGEX "^[1-7].$")
  list(SORT CMAKE_CUDA_ARCHITECTURES COMPARE NATURAL)
  # Only the newest carries PTX, for the cards that come after it.
  list(POP_BACK CMAKE_CUDA_ARCHITECTURES newest)
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES APPEND -real)
  list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest})
endif()

enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows it only from 3.25.2.
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(shoal_cuda_flags --expt-relaxed-constexpr --extended-lambda -lineinfo
                     -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(SHOAL_WERROR)
  list(APPEND shoal_cuda_flags --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${shoal_cuda_flags}>")

# Only the runtime is linked. cuDNN, cuBLASLt and NCCL are loaded at their first use, from
# LD_LIBRARY_PATH, the toolkit's folder or the system's.
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
list(APPEND CMAKE_BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR})

# No distribution packages cuDNN's C++ headers, so they come from NVIDIA's wheel.
set(cudnn_frontend_version 1.35.1)
set(CUDNN_FRONTEND_INCLUDE_DIR ${PROJECT_BINARY_DIR}/cudnn-frontend/include CACHE PATH
    "Holds cudnn_frontend.h; filled from the nvidia-cudnn-frontend wheel if it does not")
if(NOT EXISTS ${CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend.h)
  find_package(Python3 REQUIRED)
  set(download ${PROJECT_BINARY_DIR}/cudnn-frontend)
  execute_process(COMMAND ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --only-binary :all:
                          --dest ${download} nvidia-cudnn-frontend==${cudnn_frontend_version}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB wheel ${download}/*.whl)
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${download} PATTERNS include)
  file(REMOVE ${wheel})
endif()

add_library(shoal_cuda INTERFACE)
# ccache would hash the build folder's path in nvcc's -isystem, and no .cu file needs the frontend.
target_include_directories(shoal_cuda SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR}
  $<$<COMPILE_LANGUAGE:CXX>:${CUDNN_FRONTEND_INCLUDE_DIR}>)
target_link_libraries(shoal_cuda INTERFACE CUDA::cudart_static ${CMAKE_DL_LIBS})

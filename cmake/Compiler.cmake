set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Only the kernels gain from -O3, and they ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  # With paths hashed relative to the checkout, one checkout's results serve another.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE_PROGRAM})
endif()

# For the targets that ask for it. A file with options of its own is compiled alone.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

# Without contraction a vector loop and its scalar tail round alike, so a result does not depend
# on how a tensor is cut between threads or servers.
set(shoal_cxx_flags -ffp-contract=off -fno-math-errno -fno-semantic-interposition
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
                    -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Sanitized loops are not vectorised, some pragmas are for g++, and libstdc++ 12's stable_sort
  # calls a deprecated function.
  list(APPEND shoal_cxx_flags -Wno-pass-failed -Wno-unknown-pragmas -Wno-deprecated-declarations)
endif()
if(SHOAL_WERROR)
  list(APPEND shoal_cxx_flags -Werror)
endif()
if(SHOAL_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  list(APPEND shoal_cxx_flags -fsanitize=${SHOAL_SANITIZE} -fno-sanitize-recover=all
                              -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHOAL_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${shoal_cxx_flags}>")

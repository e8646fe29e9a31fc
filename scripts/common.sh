# shellcheck shell=bash
# Shared by ./quickstart, ./check and .ci/run, which source it from the repository's root.

# Debian and Ubuntu packages. Each list adds to the one before it.
# shellcheck disable=SC2034
{
  build_packages=(
    ccache cmake g++ ninja-build pkg-config
    cppzmq-dev libcli11-dev libdnnl-dev libfmt-dev libgoogle-glog-dev libopenmpi-dev
    libprotobuf-dev librandom123-dev libzmq3-dev nlohmann-json3-dev protobuf-compiler zlib1g-dev
    ocl-icd-opencl-dev # Debian's oneDNN asks for it in its CMake files.
    python3-pip        # Fetches cuDNN's C++ headers.
    libabsl-dev libjpeg-dev libmunge-dev libpng-dev libsodium-dev libxxhash-dev
    libisal-dev prometheus-cpp-dev
    dataset-fashion-mnist
  )
  test_packages=("${build_packages[@]}" libboost-context-dev libgmock-dev libgtest-dev openmpi-bin python3-venv)
  test_packages+=(dpkg-dev file) # For the .deb.
  test_packages+=(graphviz python3-dev) # For the Python package.
  # For tests/support/cluster.sh. Only root can use them, and some bring services with them.
  if ((EUID == 0)); then
    test_packages+=(iproute2 munge nftables openssh-server rsync slurm-client slurmctld slurmd)
    test_packages+=(prometheus) # For promtool.
  fi
  lint_packages=(
    "${test_packages[@]}" clang-format git shellcheck
    clang-22 clang-tidy-22 libclang-rt-22-dev libomp-22-dev
    llvm-22 # For its symbolizer, without which no sanitizer's suppression matches a function.
  )
}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# install_missing PACKAGE...
install_missing() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu. Going on as if it had the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
    apt-get -qq -o DPkg::Lock::Timeout=120)
  # One broken source fails the update, though the others may have all that is needed.
  "${apt[@]}" update || say "Some package lists could not be updated"
  "${apt[@]}" install --no-install-recommends "${missing[@]}" ||
    die "could not install ${missing[*]}"
}

# cached_venv NAME REQUIREMENTS prints the folder of a virtual environment that holds them.
cached_venv() {
  local venv
  venv=${XDG_CACHE_HOME:-$HOME/.cache}/shoal/$1-$(sha256sum <"$2" | cut -c -16)
  if [[ ! -e $venv/complete ]]; then
    say "Installing $2 in $venv"
    python3 -m venv --clear "$venv" &&
      "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$2" >&2 &&
      touch "$venv/complete" || return
  fi
  echo "$venv"
}

# Prints CMake's option: SHOAL_CUDA from the environment, or else whether there is a toolkit.
cuda_option() {
  local found=OFF
  if command -v nvcc >/dev/null; then found=ON; fi
  echo "-DSHOAL_CUDA=${SHOAL_CUDA:-$found}"
}

# configure PRESET [CMAKE_ARGUMENT...]
configure() {
  cmake --preset "$@" --log-level=WARNING
}

# build PRESET [TARGET...]
build() {
  # Ninja's default of two jobs more than there are cores only costs memory.
  cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}" -- "${@:2}"
}

# nproc alone would answer with OMP_NUM_THREADS.
cores() { env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc; }

#!/usr/bin/env bash
# moved_prefix.sh SOURCE BUILD LIBDIR
#
# Installs, moves the prefix, and then builds and trains against it as a user would.
set -euo pipefail
source=$1
build=$2
libdir=$3
read -ra sanitize <<<"$LDFLAGS"

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
cmake --install "$build" --prefix "$folder/first" >/dev/null
mv first moved
prefix=$folder/moved
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig

# expect COUNT TEXT COMMAND...
expect() {
  "${@:3}" 2>&1 | tee log
  [[ $(grep -cF -- "$2" log) == "$1" ]] || { echo "expected $1 lines with '$2'" && exit 1; }
}

{
  readelf --dynamic "$prefix/bin/shoal" "$prefix/$libdir"/*.so
  cat "$prefix/$libdir"/{cmake/Shoal,pkgconfig}/*
} >paths
if grep -F -e "$source/" -e "$build" -e "$folder/first" paths; then exit 1; fi

# The headers include only each other and the standard library's, whose names have no extension.
grep -rhoP '^#include <\K[^>]*\.[^>]*' "$prefix/include/shoal" | sort -u | while read -r header; do
  [[ -f $prefix/include/$header ]] || { echo "$header is not installed" && exit 1; }
done

cp -r "$source/tests/install/project" .
# As /lib is a link to /usr/lib, and there is no /include.
mkdir root
ln -s "$prefix/${libdir%%/*}" root/
cmake -S project -B with_cmake -G Ninja -DCMAKE_PREFIX_PATH="$folder/root"
cmake --build with_cmake --parallel 1
expect 1 "$prefix/$libdir/libshoal_short_spins.so" ldd with_cmake/train
expect 2 'slope 3 on 2 workers' shoal launch -n 2 -s 1 -- with_cmake/train
expect 1 'dense_output in C++201103' with_cmake/mxnet_program

read -ra flags < <(pkg-config --cflags --libs shoal)
"$CXX" -std=c++20 project/train.cc -o train "${flags[@]}" "${sanitize[@]}" \
  -Wl,-rpath,"$(pkg-config --variable=libdir shoal)"
expect 1 'slope 3 on 1 workers' ./train
expect 1 'caught ' ./train

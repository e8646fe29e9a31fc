#!/usr/bin/env bash
# outside_the_tree.sh SOURCE BUILD LIBDIR
#
# Installs Shoal, builds the example in an empty folder with the command that the manual gives, and
# trains it on two workers and two servers.
set -euo pipefail
source=$1
build=$2
libdir=$3
data=/usr/share/datasets/fashion-mnist
[[ -d $data ]] || { echo "$data is missing; ./check installs it" && exit 77; }

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
prefix=$folder/prefix
cmake --install "$build" --prefix "$prefix" >/dev/null
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig LD_RUN_PATH=$prefix/$libdir

cp "$source/examples/mxnet_cpp/fashion_mnist.cc" .
# A second unit shows that the headers define nothing twice. It enters their cycles from the other
# end.
printf '#include <mxnet-cpp/%s>\n' symbol.hpp optimizer.hpp MxNetCpp.h >second.cc
command=$(grep '^g++ ' "$source/docs/mxnet-cpp.md")
warnings=(-Wall -Wextra -Wpedantic -Wshadow -Werror)
bash -c "$command second.cc -O0 ${warnings[*]}"
if command -v clang++ >/dev/null; then
  clang++ -std=c++11 -fsyntax-only "${warnings[@]}" -I"$prefix/include" fashion_mnist.cc
fi

shoal launch -n 2 -s 2 -- ./fashion_mnist "$data" 1 2>&1 | tee log
# Both workers score all of the test set, with the weights that they pulled last.
mapfile -t accuracies < <(sed -n 's/.*worker [01] of 2, epoch 1: accuracy //p' log)
((${#accuracies[@]} == 2))
[[ ${accuracies[0]} == "${accuracies[1]}" ]]
awk -v accuracy="${accuracies[0]}" 'BEGIN { exit !(accuracy > 0.78) }'
shoal inspect fashion-symbol.json --shape data=1,784 | grep softmax
[[ -s fashion-0000.params ]]

#!/usr/bin/env bash
# outside_the_tree.sh SOURCE BUILD
#
# Builds the example in an empty folder with the command that the manual gives, and trains it on
# two workers and two servers.
set -euo pipefail
source=$1
build=$2
data=/usr/share/datasets/fashion-mnist
[[ -d $data ]] || { echo "$data is missing; ./check installs it" && exit 77; }

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
mkdir shoal
ln -s "$source/bindings" shoal/bindings
ln -s "$build" shoal/build
export SHOAL=$folder/shoal

cp "$source/examples/mxnet_cpp/fashion_mnist.cc" .
# A second unit shows that the headers define nothing twice. It enters their cycles from the other
# end.
printf '#include <mxnet-cpp/%s>\n' symbol.hpp optimizer.hpp MxNetCpp.h >second.cc
command=$(sed -n '/^g++ /,/[^\\]$/p' "$source/docs/mxnet-cpp.md")
warnings=(-Wall -Wextra -Wpedantic -Wshadow -Werror)
bash -c "$command second.cc -O0 ${warnings[*]}"
if command -v clang++ >/dev/null; then
  clang++ -std=c++11 -fsyntax-only "${warnings[@]}" -I"$source/bindings/include" \
    -I"$build/include" fashion_mnist.cc
fi

"$build/bin/shoal" launch -n 2 -s 2 -- ./fashion_mnist "$data" 1 2>&1 | tee log
# Both workers score all of the test set, with the weights that they pulled last.
mapfile -t accuracies < <(sed -n 's/.*worker [01] of 2, epoch 1: accuracy //p' log)
((${#accuracies[@]} == 2))
[[ ${accuracies[0]} == "${accuracies[1]}" ]]
awk -v accuracy="${accuracies[0]}" 'BEGIN { exit !(accuracy > 0.78) }'
"$build/bin/shoal" inspect fashion-symbol.json --shape data=1,784 | grep softmax
[[ -s fashion-0000.params ]]

#!/usr/bin/env bash
# package.sh BUILD
#
# Builds the .deb, which must depend on the package of each library that its files link.
set -euo pipefail
build=$1
command -v dpkg-shlibdeps >/dev/null || { echo "dpkg-dev is missing" && exit 77; }

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
cpack --config "$build/CPackConfig.cmake" -B .
dpkg-deb --info shoal_*.deb
dpkg-deb --extract shoal_*.deb root
[[ $(root/usr/bin/shoal --help) == *launch* ]]
[[ -f root/usr/include/shoal/graph/executor.h && -f root/usr/include/mxnet-cpp/op.h ]]

depends=$(dpkg-deb --field shoal_*.deb Depends | tr ',|' '\n' | awk '{ print $1 }')
mapfile -t programs < <(find root/usr/bin root/usr/lib -type f \( -name shoal -o -name '*.so*' \))
mapfile -t needed < <(objdump -p "${programs[@]}" | awk '$1 == "NEEDED" { print $2 }' | sort -u)
((${#needed[@]} > 0))
dpkg-query --search "${needed[@]/#/*/}" >owners 2>/dev/null || true # One is the package's own.
for library in "${needed[@]}"; do
  [[ $library != libshoal* ]] || continue
  grep -F "/$library" owners | cut -d: -f1 | grep -xF "$depends" >/dev/null ||
    { echo "no dependency provides $library" && exit 1; }
done
if grep -e '-dev$' <<<"$depends"; then exit 1; fi
[[ $(dpkg-deb --field shoal_*.deb Recommends) == *openssh-client* ]]

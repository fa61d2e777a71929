#!/usr/bin/env bash
# Builds the programs here and records NAME.cu's standard output in NAME.txt.
# Needs CUDA 13.0 and a machine whose only visible GPU is an H100.
#
#   record.sh [NAME...]     (all of them if none is named)
#
# A program is recorded only if it exits with 0 and prints the same twice.
set -euo pipefail
cd "$(dirname "$0")"
[ $# -gt 0 ] || set -- *.cu
names=("${@%.cu}")
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

for name in "${names[@]}"; do
  relocatable=$([ "$name" = child_launches ] && echo true || echo false)
  echo "-rdc=$relocatable -o $build/$name $name.cu"
done | xargs -P "$(nproc)" -L1 nvcc -arch=sm_90 -lcublas -lcurand -lcuda

status=0
for name in "${names[@]}"; do
  # Through a pipe, as the tests read it.
  if "$build/$name" | cat >"$build/first" && "$build/$name" | cat >"$build/second" &&
    diff "$build/first" "$build/second"; then
    cp "$build/first" "$name.txt"
  else
    echo "$name failed or did not repeat: not recorded" >&2
    status=1
  fi
done
exit $status

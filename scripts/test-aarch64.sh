#!/bin/sh
# Builds the portable core for aarch64, and runs its GoogleTest programs under qemu. Debian only.
set -eu
cd "$(dirname "$0")/.."
build=$PWD/build/aarch64
libraries=$build/root

# apt gets lists of its own, so that the machine needs no second architecture.
apt_arm64() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$build/apt" \
    -o Dir::State="$build/apt" -o Dir::State::status=/dev/null -o APT::Sandbox::User= "$@"
}

if [ ! -d "$libraries" ]; then (
  mkdir -p "$build/apt/lists/partial" && cd "$build/apt"
  apt_arm64 update
  apt_arm64 download libssl-dev libgtest-dev
  for package in *.deb; do dpkg-deb --extract "$package" root; done
  mv root "$libraries"
) fi

export PKG_CONFIG_LIBDIR="$build"  # Which has none, so that the host's OpenSSL is not found.
cmake -S core -B "$build" -G Ninja --log-level=WARNING -DTEEMS_TESTS=ON -DTEEMS_IPSEC_MB=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DOPENSSL_USE_STATIC_LIBS=ON \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_PREFIX_PATH="$libraries/usr" \
  -DCMAKE_CXX_FLAGS="-isystem '$libraries/usr/include/aarch64-linux-gnu'"
cmake --build "$build" --parallel "${JOBS:-2}" --target core_tests hostile_tests
for program in core_tests hostile_tests; do
  qemu-aarch64 -L /usr/aarch64-linux-gnu "$build/$program" --gtest_brief=1
done

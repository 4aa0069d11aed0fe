#!/bin/sh
# Usage: install-system-packages.sh run|test|aarch64|deploy|container
# Installs the Debian or Ubuntu packages that a make target needs, if any are missing.
set -eu

for_run="g++ cmake ninja-build libssl-dev"
for_test="clang-format clang-tidy libgtest-dev valgrind clang libclang-rt-dev llvm pkgconf locales"
for_test="$for_test qemu-user"
# The faster crypto provider, which exists on x86-64 only. The build does without it.
for_speed="libipsec-mb-dev libbearssl-dev"
# The tests of SSH and Slurm start these servers in network namespaces, which takes root.
servers="iproute2 nftables openssh-client openssh-server munge slurm-client slurmctld slurmd"
# For examples/erlang. It brings the server epmd, which only root can keep from starting.
servers="$servers erlang-base erlang-dev"
# For the XMPP bridge.
servers="$servers prosody go-sendxmpp"

python=${PYTHON:-python3}
needed=$for_run
case $1 in
  test) needed="$needed $for_test" ;;
  aarch64) needed="$needed g++-aarch64-linux-gnu qemu-user" servers="" ;;
  deploy) needed="$needed systemd" servers=prometheus ;;
  container) needed="buildah mmdebstrap" servers="" ;;
  *) servers="" ;;
esac
if [ "$(id -u)" != 0 ]; then servers=""; fi
if [ "$(uname -m)" != x86_64 ]; then for_speed=""; fi

say() { echo "$*" >&2; }

missing_of() {
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      echo "$package"
  done
}

python_can_build() {
  "$python" -c 'import ensurepip, sysconfig; open(sysconfig.get_path("include") + "/Python.h")' \
    2>/dev/null
}

apt_get() {
  set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() { apt_get install -y --no-install-recommends "$@"; }

# Debian starts a server when it installs one, and again at each boot. These must do neither.
install_dormant() (
  policy=${POLICY_RC_D:-/usr/sbin/policy-rc.d}
  if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >"$policy" && chmod +x "$policy" || exit 1
  fi
  status=0
  apt_install "$@" || status=$?
  for package in "$@"; do
    case $package in
      openssh-server) service=ssh ;;
      erlang-base) service=epmd ;;
      munge | prometheus | prosody | slurmctld | slurmd) service=$package ;;
      *) continue ;;
    esac
    update-rc.d "$service" disable >/dev/null 2>&1 || true
    for unit in "$service.socket" "$service.service"; do
      systemctl disable --now "$unit" >/dev/null 2>&1 || true
    done
  done
  exit $status
)

if command -v "$python" >/dev/null && ! "$python" -c 'import tomllib' 2>/dev/null; then
  say "error: $python is older than Python 3.11; name a newer one: make $1 PYTHON=python3.12"
  exit 1
fi

if ! command -v apt-get >/dev/null; then
  say "This is not Debian or Ubuntu, so no system package is installed for you. The build needs"
  say "Python's headers and your system's equivalents of: $needed"
  exit 0
fi

needed=$(missing_of $needed)
python_can_build || needed="$needed ${python##*/}-dev ${python##*/}-venv"
for_speed=$(missing_of $for_speed)
servers=$(missing_of $servers)
if [ -z "$needed$for_speed$servers" ]; then exit 0; fi

say "Installing:" $needed $for_speed $servers
apt_get update || say "Could not update the package lists; trying with the present ones."
if [ -n "$needed" ] && ! apt_install $needed; then
  say "error: could not install system packages; as root, run: apt-get install" $needed
  exit 1
fi
if [ -n "$for_speed" ] && ! apt_install $for_speed; then
  say "Going on with OpenSSL alone, which is slower. For full speed, install:" $for_speed
fi
if [ -n "$servers" ] && ! install_dormant $servers; then
  say "The tests that need these servers will be skipped. For those, install:" $servers
fi

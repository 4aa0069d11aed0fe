#!/bin/sh
# Usage: run-container.sh COMMAND...
# Runs `teems COMMAND...` in the image, as you, on the current folder, with any SGX devices.
set -eu

engine=${ENGINE:-podman}
set -- "${IMAGE:-pyteems}" "$@"
for device in "${DEVICES:-/dev}"/sgx_enclave "${DEVICES:-/dev}"/sgx_provision; do
  if [ ! -e "$device" ]; then continue; fi
  set -- --device "$device:/dev/${device##*/}" "$@"
  if [ "$engine" != podman ]; then set -- --group-add "$(stat -c %g "$device")" "$@"; fi
done
if [ -e /etc/sgx_default_qcnl.conf ]; then
  set -- --volume /etc/sgx_default_qcnl.conf:/etc/sgx_default_qcnl.conf:ro "$@"
fi
if [ "$engine" = podman ] && [ "$(id -u)" != 0 ]; then
  set -- --userns keep-id --group-add keep-groups "$@"
fi

# The host's network, so that the addresses in a manifest are the real ones.
exec "$engine" run --rm --init --network host --cap-drop ALL --security-opt no-new-privileges \
  --user "$(id -u):$(id -g)" --volume "$PWD:/data" --env OVERLOAD_CORES --env SHRINK_TO_MEM "$@"

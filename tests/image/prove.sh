#!/bin/sh
# Build the real Dockerfile without a container engine or an image registry, and use the image.
# Needs root, buildah, debootstrap and iproute2. See docs/deployment.md.
set -eu

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot TMPDIR="$work"
buildah() { command buildah --storage-driver vfs --root "$work/images" --runroot "$work/run" "$@"; }

# A base that reaches packages as this host does.
system=${DEBIAN_ROOT:-$work/debian}
[ -d "$system" ] || debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    bookworm "$system" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
base=$(buildah from scratch)
buildah add --quiet "$base" "$system" /
certificates=$(python3 -c 'import ssl; print(ssl.get_default_verify_paths().cafile or "")')
if [ -n "$certificates" ]; then
    buildah add --quiet "$base" "$(realpath "$certificates")" /etc/host.crt
    buildah config --env PIP_CERT=/etc/host.crt "$base"
fi
if index=$(printenv PIP_INDEX_URL || python3 -m pip config get global.index-url 2>/dev/null); then
    buildah config --env PIP_INDEX_URL="$index" "$base"
fi
buildah commit --quiet --rm "$base" base

buildah build --format docker --build-arg BASE=localhost/base --tag gmm-service .

container=$(buildah from gmm-service)
root=$(buildah mount "$container")
install -d -o 10001 "$work/data" "$work/tmp"
install -d "$work/proof"
install -m 644 tests/image/inside.py examples/faithful.csv "$work/proof"
buildah inspect --type image gmm-service >"$work/proof/image.json"
chmod 644 "$work/proof/image.json"

# In a network of its own: the image needs none, and its port is free there.
touch "$work/started"
unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    buildah --storage-driver vfs --root "$work/images" --runroot "$work/run" run \
    --volume "$work/data:/data" --volume "$work/tmp:/tmp" --volume "$work/proof:/proof:ro" \
    "$container" -- python /proof/inside.py

written=$(find "$root" -type f -newer "$work/started" ! -path "$root/etc/*" ! -path "$root/run/*")
[ -z "$written" ] || { echo "Written outside the volumes: $written" >&2; exit 1; }
echo "The image works."

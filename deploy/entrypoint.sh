#!/bin/sh
# The image's entry point: `gmm`, with the kernels that were compiled at build time.
set -eu

# Numba reads only a cache that it can write to. It adds to it if this processor is of another kind.
[ -d "$NUMBA_CACHE_DIR" ] || cp -R /opt/gmm/kernels "$NUMBA_CACHE_DIR"

# On every address, which `gmm serve` refuses without a key.
if [ "${1-}" = serve ]; then
    shift
    set -- serve --host 0.0.0.0 "$@"
fi
exec gmm "$@"

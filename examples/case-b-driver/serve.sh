#!/bin/sh
# The error comes before any weights are loaded, so a tiny model will do.
# A healthy server never exits: --pass-pattern ends it.
set -eu
exec "$AMIBISECT_CACHE/venv/bin/vllm" serve facebook/opt-125m \
    --tensor-parallel-size "${GPUS:-4}" --enforce-eager --host 127.0.0.1 --port 18802

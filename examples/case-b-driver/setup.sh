#!/bin/sh
# The cache outlives the working folder, which is copied afresh for every repeat.
set -eu
python3 -m venv "$AMIBISECT_CACHE/venv"
"$AMIBISECT_CACHE/venv/bin/pip" install --quiet "vllm==${VLLM_VERSION:-0.11.0}"

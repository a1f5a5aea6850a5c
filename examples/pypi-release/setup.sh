#!/bin/sh
# Runs once for each value of PACKAGING_VERSION, and installs that release in the working folder.
set -eu
python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
    --target site "packaging==$PACKAGING_VERSION"

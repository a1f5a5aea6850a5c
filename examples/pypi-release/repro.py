#!/usr/bin/env python3
"""Compares two Ubuntu kernel versions, as a node's start-up script might."""

import sys

sys.path.insert(0, "site")  # where setup.sh put the release under test

from packaging import __version__, version

print("packaging", __version__)
sys.exit(0 if version.parse("5.15.0-1051-aws") < version.parse("6.2.0-1018-aws") else 1)

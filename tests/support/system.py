"""Real programs and reference data that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]


def program(name):
    """The path of a system program. Its absence skips the test, but fails it in CI."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def reference_data(name):
    """A file of the optional reference data, which is kept beside the checkout."""
    path = PROJECT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not beside this checkout")
    return path

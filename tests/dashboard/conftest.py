import os

import pytest

from amibisect.store.runs import Store
from tests.support.nights import Nights


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # tests/store covers durability


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def nights(tmp_path, cli, make_cloud):
    return Nights(tmp_path, cli, make_cloud)

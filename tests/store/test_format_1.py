"""A simulated run in the journal's first format, which every later version must read as it is.

It met a zone without capacity, a reclaim and a denied launch, was resumed, and kept a host.
"""

import json
import shutil
from pathlib import Path

import pytest

from amibisect.store.runs import Store
from tests.support.sandbox import environment_for


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "store"))


def test_it_is_listed_with_its_answer_and_its_cost(store, cli):
    (run,) = json.loads(cli("runs", "--json", "--store", store.folder).out)["runs"]
    assert (run["status"], run["first_bad"]) == ("found", "v20251108")
    assert (run["trials"], run["boots"], run["cost_usd"]) == (5, 5, 29.40)


def test_it_resumes_to_the_same_answer_without_a_launch(store, cli, cloud):
    environment = environment_for(cloud, simulation="As before.")
    resumed = cli("resume", "--json", "--store", store.folder, environment=environment)
    result = json.loads(resumed.out)
    assert (resumed.code, result["first_bad"], cloud.instances()) == (0, "v20251108", [])
    assert [each["outcome"] for each in result["trials"][:4]] == ["pass", "error", "fail", "pass"]

"""Launches real instances, for well under a dollar. It has not been run yet.

    amibisect setup --region us-east-1
    SPEND_ON_AWS=1 AWS_DEFAULT_REGION=us-east-1 pytest tests_aws

It is apart from `tests`, where credentials are replaced and only loopback can be reached.
"""

import json
import os
import subprocess
import sys

import pytest

FAMILY = ["--family", "eks-al2023-nvidia", "--k8s", "1.34"]


def amibisect(*arguments):
    command = [sys.executable, "-m", "amibisect", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


@pytest.mark.skipif(os.environ.get("SPEND_ON_AWS") != "1", reason="set SPEND_ON_AWS=1 to opt in")
@pytest.mark.timeout(3600)
def test_cuda_runs_on_the_two_newest_releases_and_nothing_is_left(tmp_path):
    older, newer = (each["release"] for each in amibisect("releases", *FAMILY)["releases"][-2:])
    result = amibisect(
        *("run", "--good", older, "--bad", newer, *FAMILY, "--instance-type", "g4dn.xlarge"),
        *("--check", "cuda-kernel", "--deterministic", "--budget", 2, "--store", tmp_path, "--yes"),
    )
    left = amibisect("cleanup", "--run", result["run"], "--store", tmp_path, "--yes")
    assert result["status"] == "all-pass"
    assert all(trial["driver"] and trial["cuda_driver_api"] for trial in result["trials"])
    assert left["removed"] == []

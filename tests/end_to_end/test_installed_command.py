"""The installed command in a process of its own, against the sandbox on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.bisecting import RANGE

# CI also names an installation that has no extras, made from a git URL.
PLAIN_INSTALL = os.environ.get("PLAIN_INSTALL")
COMMAND = Path(PLAIN_INSTALL or sys.prefix) / "bin" / "amibisect"


def test_after_kill_9_resume_collects_the_trial_that_went_on(served_cloud, tmp_path):
    cloud, variables = served_cloud
    started, go_on = tmp_path / "started", tmp_path / "go-on"
    (tmp_path / "repro.sh").write_text(
        f'echo "$AMIBISECT_RELEASE" >>{started}\n'
        f"until [ -e {go_on} ]; do sleep 0.05; done\n"
        '[ "$AMIBISECT_RELEASE" = v20251023 ]\n'
    )
    options = {"env": os.environ | variables, "cwd": tmp_path, "text": True}
    run = [COMMAND, "run", "--good", "v20251023", "--bad", "v20251029", *RANGE]
    resume = [COMMAND, "resume", "--yes", "--json"]
    with subprocess.Popen(
        [*run, "--script", "repro.sh", "--deterministic", "-y"], **options
    ) as first:
        try:
            while not started.exists():
                assert first.poll() is None
                time.sleep(0.05)
            second = subprocess.run(resume, capture_output=True, **options)
        finally:
            first.send_signal(signal.SIGKILL)
    assert second.returncode == 4
    assert f"in use by another process (pid {first.pid})" in second.stderr
    assert len(cloud.leftovers()) == 1
    go_on.touch()

    resumed = subprocess.run(resume, capture_output=True, **options)
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["first_bad"] == "v20251029"
    assert sorted(started.read_text().split()) == ["v20251023", "v20251029"]
    assert (len(cloud.instances()), cloud.leftovers()) == (2, [])


@pytest.mark.skipif(not PLAIN_INSTALL, reason="PLAIN_INSTALL names no installation without extras")
def test_a_plain_installation_names_the_extra_that_the_demo_needs():
    finished = subprocess.run([COMMAND, "demo"], capture_output=True, text=True)
    assert finished.returncode == 2
    assert "`sandbox` extra" in finished.stderr


def test_help_imports_nothing_heavy():
    finished = subprocess.run(
        [COMMAND, "--help"],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"boto3", "jinja2", "numpy", "pandas", "paramiko", "pydantic", "yaml"}

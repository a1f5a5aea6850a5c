"""Starting and configuring a runtime, and taking that back."""

import pytest

from amibisect.core.trial import Outcome
from amibisect.runners.perform import clean_up
from amibisect.runners.preparation.container import undo_containers

CONFIG = "etc/containerd/config.toml"


@pytest.fixture
def node(host):
    """An EKS AMI that joined no cluster."""
    host.write("etc/eks/release", "")
    host.write(CONFIG, "version = 3\n")
    return host


def test_a_node_is_set_up_and_put_back(trial, node, remote):
    node.write("sandbox/images/theirs", "theirs\n")
    node.write("sandbox/containers/.keep", "")

    assert trial("true").outcome is Outcome.PASS
    assert 'default_runtime_name = "nvidia"' in node.read(CONFIG)
    assert len(node.holds("images")) == 2

    assert undo_containers(remote, "run", "end") == ()
    clean_up(remote, "run", "last")
    assert node.read(CONFIG) == "version = 3\n"
    assert node.holds("images") == ["theirs"]
    assert node.read("sandbox/calls") == "systemctl start containerd\nsystemctl stop containerd\n"
    assert list((node.root / "var/lib").iterdir()) == []


def test_the_runtime_is_started_again_after_a_reboot(trial, node):
    assert trial("true").outcome is Outcome.PASS
    assert trial("true", setup="true", reboot_after_setup=True).outcome is Outcome.PASS
    assert node.read("sandbox/calls") == "systemctl start containerd\n" * 2
    assert node.read(CONFIG).count("nvidia") == 1


def test_a_runtime_that_others_came_to_use_is_left_running(trial, host, remote):
    trial("true")
    (host.root / "sandbox/containers/theirs").mkdir()

    (left,) = undo_containers(remote, "run", "end")

    assert "other containers now use it" in left
    assert "stop" not in host.read("sandbox/calls")
    assert host.holds("containers") == ["theirs"]


def test_without_permission_only_a_running_runtime_is_used(trial, node, remote):
    refused = trial("true", may_start=False)
    assert refused.outcome is Outcome.SKIP
    assert refused.reason.startswith("containerd is stopped, and starting it needs --allow")

    node.start("containerd")
    assert trial("true", may_start=False).container["runtime"] == "nerdctl 2.1.6"
    assert undo_containers(remote, "run", "end") == ()
    assert (node.read("sandbox/calls"), node.read(CONFIG)) == ("", "version = 3\n")


@pytest.mark.parametrize(("version", "how"), [("1.7.7", "hook"), ("2.3.0", "CDI")])
def test_without_nvidias_runtime_nerdctl_injects_in_its_own_way(trial, host, remote, version, how):
    host.remove("nvidia-container-runtime")
    host.write("sandbox/engine-version", f"{version}\n")

    result = trial('echo "$SIMULATED_GPUS"')

    assert (result.outcome, trial.output) == (Outcome.PASS, f"{how.lower()}\n")
    assert result.container["gpu_injection"] == f"--gpus=all ({how})"
    undo_containers(remote, "run", "end")
    assert list(host.root.glob("var/run/cdi/*")) == []


def test_a_missing_cdi_specification_is_not_the_bug(trial, host):
    host.start("containerd")

    result = trial("true", container_args=["--device=nvidia.com/gpu=all"], may_start=False)

    assert result.outcome is Outcome.SKIP
    assert "no CDI specification" in result.reason


def test_the_gpu_container_check_finds_containerd_running(trial, node):
    node.stand_in("python3", "nerdctl info")

    result = trial(check="gpu-container", image=None)

    assert result.outcome is Outcome.PASS
    assert result.container == {"runtime": "nerdctl 2.1.6, started by amibisect"}


def test_a_user_who_is_not_root_gets_the_files_back_even_after_a_cancel(trial, host, remote):
    host.stand_in("id", "echo 1000")
    host.stand_in("chown", 'echo "${3##*/}" >>"$AMIBISECT_ROOT/reclaimed"')

    trial("true")
    host.write("var/lib/amibisect/runs/run/busy", "")
    undo_containers(remote, "run", "end")

    assert host.read("reclaimed").split() == ["work", "cache", "run"]

"""Instances of the sandbox, every one of which is OpenSSH's real sshd on loopback."""

import json
import subprocess

import pytest

from amibisect.core.clock import SystemClock
from amibisect.sandbox.hosts import IdleHost
from amibisect.sandbox.settings import Delays
from tests.support.bisecting import RANGE
from tests.support.host_folder import HostFolder
from tests.support.sandbox import environment_for
from tests.support.sshd import make_key, running_sshd
from tests.support.system import program


class OverSsh:
    def __init__(self, make_cloud, cli, sshd, host):
        self.sshd, self.host, self._cli = sshd, host, cli
        self.console_keys = list(sshd.host_keys.values())
        self.cloud = make_cloud(self._machine, SystemClock(), delays=Delays(0, 0, 0, 0, 0, 0))
        self.cloud.before_call.append(self._authorize)

    def _machine(self, machine):
        host = IdleHost(machine)
        host.console = self._console
        return host

    def _console(self):
        listed = [[program("ssh-keygen"), "-lf", key] for key in self.console_keys]
        lines = [subprocess.check_output(command, text=True) for command in listed]
        mark = "-----{} SSH HOST KEY FINGERPRINTS-----\n"
        return "ec2: ".join(["", mark.format("BEGIN"), *lines, mark.format("END")])

    def _authorize(self, call):
        if call.action == "ec2:ImportKeyPair":
            authorized = self.sshd.key_file.with_suffix(".pub")
            authorized.write_bytes(call.parameters["PublicKeyMaterial"] + b"\n")

    def run(self, *flags):
        return self._cli(
            *("run", "--good", "v20251023", "--bad", "v20251029", *RANGE, "--deterministic"),
            *("--via", "ssh", "--ssh-port", self.sshd.port, "--ssh-user", self.sshd.user),
            *("--ssh-cidr", "127.0.0.1/32", "--yes", "--json", *flags),
            *("--", "sh", "-c", 'test "$AMIBISECT_RELEASE" = v20251023'),
            environment=environment_for(self.cloud),
        )

    def parameters(self, action):
        return [call.parameters for call in self.cloud.calls if call.action == action]


@pytest.fixture
def over_ssh(make_cloud, cli, tmp_path):
    host = HostFolder(tmp_path / "root")
    host.stand_in("sudo", 'shift; exec "$@"')
    with running_sshd(tmp_path / "sshd", host.variables) as sshd:
        setting = OverSsh(make_cloud, cli, sshd, host)
        yield setting
    host.end_processes()
    assert setting.cloud.leftovers() == []


def test_a_bisection_with_a_key_and_a_group_of_its_own(over_ssh, private_home):
    finished = over_ssh.run()
    assert finished.code == 0, finished.err
    assert json.loads(finished.out)["first_bad"] == "v20251029"
    (rule,) = over_ssh.parameters("ec2:AuthorizeSecurityGroupIngress")[0]["IpPermissions"]
    assert (rule["IpRanges"], rule["ToPort"]) == ([{"CidrIp": "127.0.0.1/32"}], over_ssh.sshd.port)
    assert over_ssh.parameters("ssm:SendCommand") == []
    assert len((over_ssh.host.root / "shutdowns").read_text().splitlines()) >= 2
    assert list(private_home.rglob("ssh-key")) == []


def test_the_users_own_key_and_known_hosts_serve_in_place_of_the_console(over_ssh, cli):
    over_ssh.console_keys = []
    sshd = over_ssh.sshd
    finished = over_ssh.run("--ssh-key", sshd.key_file, "--ssh-known-hosts", sshd.known_hosts)
    assert finished.code == 0, finished.err
    assert sshd.key_file.exists()
    assert cli("resume", environment=environment_for(over_ssh.cloud)).code == 0
    assert len(over_ssh.parameters("ec2:DeleteKeyPair")) == 1


def test_a_host_key_that_the_console_does_not_show_gets_no_command(over_ssh, tmp_path):
    over_ssh.console_keys = [make_key(tmp_path / "another")]
    finished = over_ssh.run()
    assert (finished.code, len(over_ssh.cloud.instances())) == (4, 1)
    assert "not the expected one" in finished.err
    assert not (over_ssh.host.root / "shutdowns").exists()

"""The timer runs here in a folder, with a PATH on which shutdown and systemctl are stand-ins."""

import email
import re
import subprocess

import pytest

from amibisect.runners.ec2.user_data import build_user_data
from amibisect.runners.scripts import host_script
from tests.support.system import program

NOW = 1_800_000_000


class Root:
    def __init__(self, folder):
        self.folder, self.bin, self.log = folder, folder / "bin", folder / "calls"
        self.units = folder / "etc/systemd/system"
        self.units.mkdir(parents=True)
        self.bin.mkdir()
        for name in ("cat", "mkdir", "mv"):
            (self.bin / name).symlink_to(program(name))
        for name in ("shutdown", "systemctl"):
            self.stand_in(name, f'echo {name} "$@" >>{self.log}')
        self.set_time(NOW)

    def stand_in(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.bin / name).chmod(0o755)

    def set_time(self, now):
        self.stand_in("date", f"echo {now}")

    def run(self, script, *arguments):
        self.log.write_text("")
        variables = {"PATH": str(self.bin), "AMIBISECT_ROOT": str(self.folder)}
        command = ["/bin/sh", "-c", script, "timer", *map(str, arguments)]
        self.code = subprocess.run(command, env=variables).returncode
        return self.log.read_text().splitlines()

    def boot(self, deadline):
        first = email.message_from_bytes(build_user_data(deadline, None)).get_payload(0)
        return self.run(first.get_payload())


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path)


def test_a_boot_arms_the_unit_and_leaves_shutdown_until_logind_is_up(root):
    unit = "systemctl enable --now --no-block amibisect-deadline.timer"
    assert root.boot(NOW + 1790) == [unit]
    assert root.run(host_script("timer.sh"), NOW + 1790) == [unit, "shutdown -h --no-wall +30"]


@pytest.mark.parametrize(("later", "minutes"), [(600, "+20"), (4000, "+0")])
def test_a_reboot_does_not_restart_the_count(root, later, minutes):
    root.stand_in("systemctl", "exit 1")
    root.boot(NOW + 1800)
    root.set_time(NOW + later)
    assert root.boot(NOW + 1800)[0].endswith(minutes)


def test_an_extension_survives_a_reboot_and_only_exactly_shortens(root):
    root.stand_in("systemctl", "exit 1")
    root.boot(NOW + 600)
    root.run(host_script("timer.sh"), NOW + 3600)
    assert root.boot(NOW + 600)[0].endswith("+60")
    assert root.run(host_script("timer.sh"), NOW + 120, "exactly")[0].endswith("+2")


def test_it_fails_only_when_neither_way_works(root):
    root.stand_in("shutdown", "exit 1")
    root.boot(NOW + 600)
    assert root.code == 0
    root.stand_in("systemctl", "exit 1")
    root.boot(NOW + 600)
    assert root.code == 1


def test_the_unit_powers_off_at_the_deadline_and_not_before(root):
    root.boot(NOW + 600)
    service = (root.units / "amibisect-deadline.service").read_text()
    command = re.search(r"ExecStart=/bin/sh -c '(.*)'", service)[1]
    command = command.replace("$$", "$").replace("%%", "%")  # as systemd reads it
    assert root.run(command) == []
    root.set_time(NOW + 600)
    assert root.run(command) == ["systemctl poweroff --force"]


def test_systemd_accepts_the_units(root):
    root.boot(NOW + 600)
    verify = [program("systemd-analyze"), "verify", *root.units.iterdir()]
    checked = subprocess.run(verify, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")

"""A folder that plays a host's root, with a PATH that leads to nothing that can stop a machine."""

import os
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support.system import program

# All that the protocol may assume of a host: POSIX sh, coreutils, tar and gzip.
REQUIRED = (
    "sh base64 cat chmod cp cut date dd du env gzip head id mkdir mkfifo mv rm rmdir sha256sum "
    "sleep stat sync tail tar timeout tr wc"
)
_FOR_TEST_SCRIPTS = "ln ls seq touch yes"


class HostFolder:
    def __init__(self, root):
        self.root = root
        self.bin = root / "bin"
        self.bin.mkdir(parents=True)
        self.allow(*REQUIRED.split(), *_FOR_TEST_SCRIPTS.split())
        self.stand_in("shutdown", 'echo "$*" >>"$AMIBISECT_ROOT/shutdowns"')
        self.boot_id = root / "proc/sys/kernel/random/boot_id"
        self.boot_id.parent.mkdir(parents=True)
        self.boot_id.write_text(f"{uuid.uuid4()}\n")
        self.stand_in("reboot", f'echo >>"$AMIBISECT_ROOT/reboots"; date +%N >"{self.boot_id}"')

    @property
    def variables(self):
        return {"PATH": str(self.bin), "AMIBISECT_ROOT": str(self.root)}

    def allow(self, *names):
        for name in names:
            (self.bin / name).symlink_to(sys.executable if name == "python3" else program(name))

    def stand_in(self, name, script):
        path = self.bin / name
        path.unlink(missing_ok=True)  # never write through a link to the real program
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def end_processes(self):
        mark = f"AMIBISECT_ROOT={self.root}\0".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False

"""Trials through the real host scripts, against the sandbox's stand-in for a container engine."""

import itertools
from importlib.resources import files

import pytest

from amibisect.core.clock import SystemClock
from amibisect.core.target import Target
from amibisect.runners import host_job
from amibisect.runners.inputs import build_reproducer
from amibisect.runners.perform import Job, perform
from amibisect.runners.remote import Remote
from amibisect.runners.scripts import host_script
from amibisect.runners.transports.local import LocalTransport
from tests.support.host_folder import HostFolder

IMAGE = "nvcr.io/nvidia/pytorch:25.08-py3"


class EngineHost(HostFolder):
    """A host with a GPU, the container toolkit and one engine, which is stopped."""

    def __init__(self, root, engine):
        super().__init__(root)
        self.allow("cmp", "grep", "sed", "setsid", "chown")
        for name in ("aws", "nvidia-ctk", "systemctl"):
            self._borrow(name, name)
        self._borrow(engine, "engine")
        for name in ("nvidia-container-runtime", "nvidia-container-cli"):
            self.stand_in(name, "exit 1")
        if engine == "docker":
            self.stand_in("dockerd", "exit 1")
        self.stand_in("nvidia-smi", '[ -n "$SIMULATED_GPUS" ] && echo "CUDA Version    : 13.1"')
        self.write("proc/driver/nvidia/params", "")
        (root / "dev/shm").mkdir(parents=True)
        self.write("sandbox/calls", "")

    def _borrow(self, name, script):
        self.stand_in(name, (files("amibisect.sandbox") / f"stand_ins/{script}.sh").read_text())

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def read(self, path):
        return (self.root / path).read_text()

    def remove(self, *programs):
        for name in programs:
            (self.bin / name).unlink()

    def start(self, unit):
        self.write(f"sandbox/running-{unit}", self.boot_id.read_text())

    def holds(self, kind):
        return sorted(path.name for path in (self.root / "sandbox" / kind).iterdir())

    @property
    def started(self):
        """The command line of the last container that held a reproducer."""
        return [
            line for line in self.read("sandbox/engine-calls").split("\n") if "/start.sh" in line
        ][-1]


@pytest.fixture
def engine():
    return "nerdctl"


@pytest.fixture
def host(tmp_path, engine):
    folder = EngineHost(tmp_path / "host", engine)
    yield folder
    folder.end_processes()


@pytest.fixture
def remote(host, monkeypatch):
    # A snapshot takes longer than all the rest, and no test here looks at one.
    monkeypatch.setattr(
        host_job, "host_script", lambda name: "" if name == "collect.sh" else host_script(name)
    )
    transport = LocalTransport(SystemClock())
    run = transport.run
    prefix = "".join(f"export {name}='{value}'\n" for name, value in host.variables.items())
    monkeypatch.setattr(transport, "run", lambda command, timeout: run(prefix + command, timeout))
    return Remote(transport, SystemClock(), deadline=None)


@pytest.fixture
def trial(remote, tmp_path):
    """Runs a shell command in an image. The last trial's folder is `trial.folder`."""
    numbers = itertools.count(1)

    def run(script=None, *, image=IMAGE, may_start=True, setup=None, **options):
        if setup:
            options["setup"] = tmp_path / "setup.sh"
            options["setup"].write_text(setup)
        if script:
            options["command"] = ["sh", "-c", script]
        reproducer, contents = build_reproducer(settle=False, **options)
        for digest, content in contents.items():
            (tmp_path / digest).write_bytes(content)
        number = next(numbers)
        run.folder = tmp_path / f"trial-{number}"
        job = Job(
            *(run.folder.name, Target(container=image), reproducer, tmp_path, number == 1, None),
            folder=run.folder,
            may_start_runtime=may_start,
        )
        result = perform(remote, job)
        log = run.folder / "output.log"
        run.output = log.read_text() if log.exists() else None
        return result

    return run

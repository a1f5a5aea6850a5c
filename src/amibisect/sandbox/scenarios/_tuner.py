"""An invented fault for scenarios to share: a package that no real AMI has breaks a training job.

The release is one in which the published driver, kernel and toolkit all stay the same, so that no
real version can look guilty.
"""

from collections.abc import Sequence
from importlib.resources import files

from amibisect.sandbox.folder_host import FolderHost
from amibisect.sandbox.host_files import Quirks
from amibisect.sandbox.hosts import Host, Machine

PACKAGE = "imaginary-gpu-tuner"
FIRST_BAD = "v20260304"
FILES = {"repro.sh": "#!/bin/sh\nset -e\nnvidia-smi -L\nimaginary-train --steps 3\n"}


def bisection(good: str, bad: str, *more: str) -> tuple[str, ...]:
    return (
        *("run", "--good", good, "--bad", bad, "--family", "eks-al2023-nvidia", "--k8s", "1.34"),
        *("--instance-type", "p5en.48xlarge", "--script", "repro.sh", *more, "--yes"),
    )


def tuned_host(machine: Machine, failures: Sequence[bool] = (True,)) -> Host:
    """`failures` says which runs fail on a bad release, and repeats when it runs out."""
    is_bad = machine.image.release >= FIRST_BAD
    program = files("amibisect.sandbox").joinpath("stand_ins", "imaginary-train.sh")
    outcomes = "".join("fail\n" if is_bad and fails else "pass\n" for fails in failures)
    quirks = Quirks(
        packages={PACKAGE: "2.0.0-1.simulated" if is_bad else "1.4.2-1.simulated"},
        files={
            "etc/modprobe.d/imaginary.conf": f"options imaginary_tuner eager={int(is_bad)}\n",
            "sandbox/outcomes": outcomes,
        },
        programs={"imaginary-train": program.read_text(encoding="utf-8")},
    )
    return FolderHost(machine, quirks)

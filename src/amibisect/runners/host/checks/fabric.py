"""Passes if the NVLink fabric is up. Skips on a host that has none."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .libcuda import Cuda
from .verdict import Failed, Skipped, conclude, run, say

_ROOT = Path(os.environ.get("AMIBISECT_ROOT") or "/")
_VERSION = re.compile(r"\b\d{3}\.\d+(?:\.\d+)?\b")
_REGISTRATION = re.compile(r"^ +Fabric *\n +State *: (.*\S) *\n +Status *: (.*\S)", re.MULTILINE)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="latin-1")
    except OSError:
        return ""


def _has_nvswitch() -> bool:
    on_bus = (
        _read(device / "vendor").startswith("0x10de")
        and _read(device / "class").startswith("0x0680")
        for device in _ROOT.glob("sys/bus/pci/devices/*")
    )
    managed = ("SW_MNG" in _read(vpd) for vpd in _ROOT.glob("sys/class/infiniband/*/device/vpd"))
    return any(on_bus) or any(_ROOT.glob("proc/driver/nvidia-nvswitch/devices/*")) or any(managed)


def _manager_problems() -> list[str]:
    problems = []
    driver = _VERSION.search(_read(_ROOT / "proc/driver/nvidia/version"))
    manager = _VERSION.search(run("nv-fabricmanager", "--version")[1])
    if driver and manager and driver[0] != manager[0]:
        problems.append(f"fabric manager {manager[0]} does not match the loaded driver {driver[0]}")
    # A GPU stays registered after the fabric manager has died, so the unit is asked too.
    _, state = run("systemctl", "is-active", "nvidia-fabricmanager.service")
    if state in ("failed", "inactive", "activating", "deactivating"):
        problems.append(f"nvidia-fabricmanager.service is {state}")
    return problems


def check() -> str:
    has_nvswitch = _has_nvswitch()
    code, report = run("nvidia-smi", "-q")
    gpus = [gpu for gpu in _REGISTRATION.findall(report) if gpu[0] not in ("N/A", "Not Supported")]
    if not has_nvswitch and not gpus:
        raise Skipped("this host has no NVSwitch, and no GPU reports a fabric state")
    if code:
        say(f"nvidia-smi gave no fabric state: {report[:300]}")

    problems = _manager_problems() if has_nvswitch else []
    problems += [
        f"GPU {index} has not joined the fabric: {state}, {status}"
        for index, (state, status) in enumerate(gpus)
        if (state, status) != ("Completed", "Success")
    ]
    # An A100 reports no fabric state, so only CUDA itself can tell.
    try:
        count = Cuda().start()
    except Failed as failure:
        problems.append(str(failure))
    if problems:
        raise Failed("; ".join(problems))
    return f"the fabric is up, and CUDA started with {count} GPU(s)"


if __name__ == "__main__":
    conclude(check)

"""The commands with which a person holds packages at the versions that work.

They do what a trial does, in host/packages/: installing alone does not make a version run.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from amibisect.core.target import PackageMove
from amibisect.evidence.groups import group_of
from amibisect.evidence.host_state import FABRIC_MANAGER_UNIT
from amibisect.evidence.packages import Group, Scheme
from amibisect.evidence.snapshot import Snapshot
from amibisect.runners.preparation.driver import is_module, keeping_flavour
from amibisect.runners.preparation.kernels import is_spare, kernel_after
from amibisect.runners.preparation.moves import exact, needs_reboot
from amibisect.runners.preparation.steps import RUNTIMES

_LOADER = "nvidia-kmod-load.service"  # on EKS, it installs an archived module at every boot
_DROP_ARCHIVED_MODULE = (
    "sudo dkms status | grep -oE '^nvidia(-open)?(-grid)?/[0-9.]+' | sort -u"
    " | xargs -I{} sudo dkms remove {} --all"
)
_DNF_OPTIONS = (
    *("--disableplugin=versionlock", "--disableplugin=nvidia", "--disableexcludes=all"),
    *("--setopt=*.module_hotfixes=1", "--setopt=obsoletes=0", "--setopt=install_weak_deps=0"),
    *("--noautoremove", "--allowerasing"),
)
_APT_OPTIONS = ("--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages")


@dataclass(frozen=True)
class Booted:
    """What a host runs, as far as the commands depend on it."""

    kernel: str = ""
    flavour: str | None = None
    units: tuple[str, ...] = ()  # those that are active or enabled

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Booted":
        states = snapshot.settings.get("Units", {}).items()
        units = (unit for unit, s in states if s.startswith("active") or s.endswith(", enabled"))
        return cls(snapshot.facts.kernel or "", snapshot.facts.driver_flavour, tuple(units))


def pin_commands(
    moves: Sequence[PackageMove], scheme: Scheme, releasever: str | None, host: Booted
) -> list[str]:
    """Shell lines that take each package to its move's new version, run it and keep it there."""
    moves = [each for move in moves for each in keeping_flavour(move, host.flavour)]
    kernel = kernel_after(moves, host.kernel)
    rebuilds = kernel != host.kernel or any(is_module(move.name) for move in moves)
    return [
        *([_DROP_ARCHIVED_MODULE] if rebuilds and _LOADER in host.units else []),
        *(_with_apt(moves) if scheme == "deb" else _with_dnf(moves, kernel, releasever)),
        *_activation(moves, scheme, kernel, host),
    ]


def _with_dnf(moves: Sequence[PackageMove], kernel: str, releasever: str | None) -> Iterator[str]:
    kept = [move for move in moves if move.new]
    builds = [_build(move, move.new) for move in kept]
    # dnf does not remove the kernel that runs.
    removed = [_build(m, m.old) for m in moves if not m.new and not is_spare(m, kernel)]
    options = ["-y", *([f"--releasever={releasever}"] if releasever else []), *_DNF_OPTIONS]
    if builds and removed:  # in one transaction, as a renamed package needs
        steps = (" ".join(("remove", *removed)), " ".join(("install", *builds)), "run")
        yield f"{_print(*steps)} | {_sudo('dnf', 'shell', *options)}"
    elif builds or removed:
        yield _sudo("dnf", "install" if builds else "remove", *options, *builds, *removed)
    if builds:
        yield _sudo("dnf", "install", "-y", "dnf-command(versionlock)")
        yield _sudo("dnf", "versionlock", "delete", *(move.name for move in kept))
        yield _sudo("dnf", "versionlock", "add", *builds)


def _with_apt(moves: Sequence[PackageMove]) -> Iterator[str]:
    names = {move: f"{move.name}:{move.arch}" if move.arch else move.name for move in moves}
    wishes = (f"{name}={move.new}" if move.new else f"{name}-" for move, name in names.items())
    yield _sudo("apt-get", "update")
    # Otherwise it stops to ask before it removes the kernel that runs.
    unasked = ("env", "DEBIAN_FRONTEND=noninteractive")
    yield _sudo(*unasked, "apt-get", "install", "-y", *_APT_OPTIONS, *wishes)
    if kept := [name for move, name in names.items() if move.new]:
        yield _sudo("apt-mark", "hold", *kept)


def _activation(
    moves: Sequence[PackageMove], scheme: Scheme, kernel: str, host: Booted
) -> Iterator[str]:
    names = [move.name for move in moves]
    if _LOADER in host.units and any(map(is_module, names)):
        folder = f"/etc/systemd/system/{_LOADER}.d"
        override = _print("[Service]", "ExecStart=", "ExecStart=/usr/sbin/modprobe nvidia")
        yield _sudo("mkdir", "-p", folder)
        yield f"{override} | {_sudo('tee', f'{folder}/amibisect.conf')}"
    if FABRIC_MANAGER_UNIT in host.units and any("fabric" in m.name and not m.old for m in moves):
        yield _sudo("systemctl", "enable", FABRIC_MANAGER_UNIT)
    if kernel != host.kernel and scheme == "rpm":
        yield _sudo("grubby", "--set-default", f"/boot/vmlinuz-{kernel}")
    runtimes = [unit for unit in RUNTIMES if unit in host.units]
    if any(map(needs_reboot, names)):
        yield _sudo("reboot")
    elif runtimes and Group.CONTAINER in map(group_of, names):
        yield _sudo("systemctl", "try-restart", *runtimes)


def _build(move: PackageMove, version: str | None) -> str:
    return f"{move.name}-{exact(version or '')}{f'.{move.arch}' if move.arch else ''}"


def _print(*lines: str) -> str:
    return shlex.join(("printf", r"%s\n", *lines))


def _sudo(*command: str) -> str:
    return shlex.join(("sudo", *command))

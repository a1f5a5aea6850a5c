"""The commands with which a person holds packages at the versions that work."""

import shlex
from collections.abc import Sequence

from amibisect.core.target import PackageMove
from amibisect.evidence.packages import Scheme
from amibisect.runners.preparation.moves import exact, needs_reboot

Command = list[str]


def pin_commands(
    moves: Sequence[PackageMove], scheme: Scheme, releasever: str | None = None
) -> list[str]:
    """Shell lines that take each package to its move's new version and keep it there."""
    kept = [move for move in moves if move.new]
    removed = [move.name for move in moves if not move.new]
    commands = _with_apt(kept, removed) if scheme == "deb" else _with_dnf(kept, removed, releasever)
    if any(needs_reboot(move.name) for move in moves):
        commands.append(["reboot"])
    return [shlex.join(["sudo", *command]) for command in commands]


def _with_dnf(kept: list[PackageMove], removed: list[str], releasever: str | None) -> list[Command]:
    commands = []
    if kept:
        builds = [f"{m.name}-{exact(m.new or '')}{f'.{m.arch}' if m.arch else ''}" for m in kept]
        options = [f"--releasever={releasever}"] if releasever else []
        # Without module_hotfixes, dnf hides the builds of every module stream but the enabled one.
        options += ["--setopt=*.module_hotfixes=1", "--disableplugin=versionlock", "--allowerasing"]
        names = [move.name for move in kept]
        commands += [
            ["dnf", "install", "-y", *options, *builds],
            ["dnf", "install", "-y", "dnf-command(versionlock)"],
            ["dnf", "versionlock", "delete", *names],
            ["dnf", "versionlock", "add", *builds],
        ]
    return commands + ([["dnf", "remove", "-y", "--noautoremove", *removed]] if removed else [])


def _with_apt(kept: list[PackageMove], removed: list[str]) -> list[Command]:
    names = [f"{move.name}:{move.arch}" if move.arch else move.name for move in kept]
    builds = [f"{name}={move.new}" for name, move in zip(names, kept, strict=True)]
    install = ["apt-get", "install", "-y", "--allow-downgrades", "--allow-change-held-packages"]
    commands = [["apt-get", "update"], [*install, *builds, *(f"{name}-" for name in removed)]]
    return commands + ([["apt-mark", "hold", *names]] if kept else [])

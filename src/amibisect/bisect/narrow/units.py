"""The changes between two releases, gathered into units that have to move together."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from amibisect.core.target import PackageMove
from amibisect.evidence.compare import compare
from amibisect.evidence.packages import Change, Manifest
from amibisect.evidence.suspects import by_suspicion
from amibisect.runners.preparation.driver import is_module, is_part
from amibisect.runners.preparation.moves import movable

_KERNEL_PART = re.compile(
    r"kernel([-\d].*)?|kmod-(?!libs|nvidia).*"
    r"|linux-(image|modules|objects|signatures|headers|(cloud-)?tools|aws|generic|virtual).*"
)

_Tie = tuple[str, str]


@dataclass(frozen=True)
class Unit:
    changes: tuple[Change, ...]  # the most suspect first, but a driver's module before all

    @property
    def name(self) -> str:
        return self.changes[0].name

    @property
    def moves(self) -> tuple[PackageMove, ...]:
        """From the good release to the bad one."""
        return tuple(move for change in self.changes for move in _moves_of(change))


def units_between(good: Manifest, bad: Manifest) -> tuple[Unit, ...]:
    """The most suspect first."""
    sources = {each.name: each.source for each in (*good.packages, *bad.packages)}
    changes = [each for each in compare(good, bad).changes if movable(each.name)]
    groups: list[tuple[set[_Tie], list[Change]]] = []
    for change in changes:
        ties, members = set(_ties(change, sources)), [change]
        for group in [group for group in groups if group[0] & ties]:
            groups.remove(group)
            ties, members = ties | group[0], members + group[1]
        groups.append((ties, members))
    ranked = {(ordered := by_suspicion(members))[0]: ordered for _, members in groups}
    return tuple(
        Unit(tuple(sorted(ranked[chief], key=lambda each: not is_module(each.name))))
        for chief in by_suspicion(ranked)
    )


def undone(moves: Iterable[PackageMove]) -> tuple[PackageMove, ...]:
    return tuple(PackageMove(each.name, each.new, each.old, each.arch) for each in moves)


def _ties(change: Change, sources: dict[str, str | None]) -> Iterator[_Tie]:
    for move in _moves_of(change):
        yield "source", sources.get(move.name) or move.name
        if any(is_part(move.name, version) for version in (move.old, move.new) if version):
            yield "part of", "driver"
        if _KERNEL_PART.fullmatch(move.name):
            yield "part of", "kernel"


def _moves_of(change: Change) -> list[PackageMove]:
    if not change.old_name:
        return [PackageMove(change.name, change.old, change.new, change.arch)]
    return [
        PackageMove(change.old_name, change.old, None, change.arch),
        PackageMove(change.name, None, change.new, change.arch),
    ]

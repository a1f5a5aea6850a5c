"""What decides a run's trials: a bisection, a narrowing or a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from amibisect.core.errors import AmibisectError
from amibisect.core.trial import Order


@dataclass(frozen=True)
class Hosts:
    """The run's hosts, each with its current or last order."""

    idle: Mapping[str, Order]
    busy: Mapping[str, Order]
    slots: int  # how many hosts there may be at once


@dataclass(frozen=True)
class Moves:
    """An idle host that no move names is ended."""

    launch: Sequence[Order] = ()
    repeat: Mapping[str, Order] = field(default_factory=dict)
    cancel: Sequence[str] = ()
    keep: Sequence[str] = ()  # idle hosts to leave to the user


class Strategy(Protocol):
    """Decides from the journal's trials, so that a resumed run decides alike.

    An order that ends in an error is not tried again unless the strategy asks again.
    """

    def moves(self, hosts: Hosts) -> Moves | None:
        """None when it is done. Busy hosts are then ended, and idle ones left for the next."""

    def blocked(self, order: Order, error: AmibisectError) -> None:
        """`order` cannot be run now. Raise to stop the run, or else never ask for it again."""

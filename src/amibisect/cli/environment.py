"""The outside world of a command, which `demo` replaces with the sandbox."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import typer

from amibisect.core.clock import Clock, SystemClock

if TYPE_CHECKING:
    from amibisect.core.aws import Aws
    from amibisect.store.runs import Store


def _connect(clock: Clock, region: str | None, profile: str | None) -> "Aws":
    from amibisect.core.aws import connect

    return connect(clock, region, profile)


def _online() -> bool:
    return os.environ.get("AMIBISECT_OFFLINE", "") in ("", "0")


@dataclass(frozen=True)
class Environment:
    clock: Clock = field(default_factory=SystemClock)
    connect: Callable[[Clock, str | None, str | None], "Aws"] = _connect
    online: bool = field(default_factory=_online)  # whether release notes may be fetched
    simulation: str | None = None  # describes the invented fault, and labels every output
    arguments: tuple[str, ...] = ()  # the command line, after the program's name

    def aws(self, region: str | None, profile: str | None) -> "Aws":
        return self.connect(self.clock, region, profile)

    def store(
        self, location: str | None, region: str | None = None, profile: str | None = None
    ) -> "Store":
        from amibisect.store.locations import open_store

        return open_store(location, lambda: self.aws(region, profile), self.clock)


def environment_of(context: typer.Context) -> Environment:
    environment: Environment = context.obj
    return environment

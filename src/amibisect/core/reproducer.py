"""What a trial runs, and how its result is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from amibisect.core.units import MINUTE

DEFAULT_TIMEOUT = 15 * MINUTE


@dataclass(frozen=True)
class InputFile:
    """A file for the host. Its content is kept in the run's inputs folder, named by `sha256`."""

    path: str  # relative to the reproducer's working folder
    sha256: str
    size: int
    executable: bool = False


@dataclass(frozen=True)
class Reproducer:
    """Exactly one of `script`, `check` and `command` is set."""

    name: str
    script: InputFile | None = None
    check: str | None = None
    command: tuple[str, ...] = ()
    setup: InputFile | None = None
    files: tuple[InputFile, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)  # variable -> parameter name
    timeout: float = DEFAULT_TIMEOUT
    settle: bool = True
    reboot_after_setup: bool = False
    fail_pattern: str | None = None
    pass_pattern: str | None = None
    expect_files: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()
    container_args: tuple[str, ...] = ()
    pull_timeout: float | None = None  # by default, it depends on whether the host is paid for

    @property
    def inputs(self) -> tuple[InputFile, ...]:
        return (*(file for file in (self.script, self.setup) if file), *self.files)

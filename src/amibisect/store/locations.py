"""From `--store` to a store."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from amibisect.core.clock import Clock
from amibisect.core.errors import UsageError
from amibisect.store.runs import Store

if TYPE_CHECKING:
    from amibisect.core.aws import Aws


def open_store(
    location: str | None, connect: Callable[[], "Aws"], clock: Clock | None = None
) -> Store:
    folder = Path(location).expanduser() if location else platformdirs.user_data_path("amibisect")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The store {folder} is not a folder.", "Name a folder with --store.")
    return Store(folder.absolute(), clock)

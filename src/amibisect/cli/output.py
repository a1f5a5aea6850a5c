"""Results go to stdout and progress to stderr. Whatever is printed stays text."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from amibisect.core.errors import UsageError
from amibisect.core.text import printable


def show(text: str = "") -> None:
    print(printable(text), flush=True)


def show_json(document: Mapping[str, object]) -> None:
    print(json.dumps(document, indent=2), flush=True)


def tell(text: str = "") -> None:
    # After a hang-up the terminal is gone, and cleaning up must go on without it.
    with suppress(OSError, ValueError):
        sys.stderr.write(printable(text) + "\n")
        sys.stderr.flush()


def table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Aligned columns that are never wrapped or cut, so ids and versions can be copied."""
    lines = [[" ".join(printable(cell).split()) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, line, widths))).rstrip() for line in lines)


def confirm(question: str, *, yes: bool) -> bool:
    if yes:
        return True
    if sys.stdin is None or not sys.stdin.isatty():
        raise UsageError(
            "There is no terminal to confirm on, so nothing was done.", "Pass --yes to go ahead."
        )
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")

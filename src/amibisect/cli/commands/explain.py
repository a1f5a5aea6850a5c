"""`amibisect explain`: say what a log's GPU errors mean."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, Annotated

import typer

from amibisect.cli.options import AsJson
from amibisect.cli.output import show, show_json, tell
from amibisect.core.errors import UsageError

_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = (b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\x00", b"BZh91AY", b"LPKSHHRH")


def register(app: typer.Typer) -> None:
    app.command()(explain)


def explain(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A log, plain or gzipped, or - for stdin.")
    ],
    as_json: AsJson = False,
) -> None:
    """Say what the GPU errors in a log mean, and what to do next."""
    from amibisect.cli.findings import findings_text
    from amibisect.evidence.diagnose import diagnose_log
    from amibisect.evidence.finding import finding_document
    from amibisect.evidence.log_text import decoded

    findings = diagnose_log(decoded(_read(file)))
    if as_json:
        show_json({"format": 1, "findings": [finding_document(each) for each in findings]})
    elif findings:
        show(findings_text(findings))
    else:
        show("No known GPU failure is in this log, which does not prove that there is none.")
        show("Run `amibisect inspect` on the host, or find the release at fault: `amibisect run`.")


def _read(file: str) -> Iterator[bytes]:
    import zlib

    if file == "-" and sys.stdin.isatty():
        tell("Paste the log, then press Ctrl-D.")
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
            yield from _chunks(stream, file)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "the compressed data is damaged or cut short"
        raise UsageError(
            f"Cannot read the log {file}: {reason}.", "Name a log file, or - to read from stdin."
        ) from error


def _chunks(stream: IO[bytes], file: str) -> Iterator[bytes]:
    import gzip
    import io

    from amibisect.evidence.log_text import BLOCK

    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    source = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(_GZIP) else buffered
    start = source.read(BLOCK)
    if start.startswith(_OTHER_ARCHIVES):
        raise UsageError(
            f"{file} is an archive or a binary journal, not text.",
            "Unpack it, or pipe its text in: journalctl | amibisect explain -",
        )
    if not start:
        raise UsageError("The log is empty.", "Errors often go to stderr: add 2>&1 to the command.")
    return chain([start], iter(lambda: source.read(BLOCK), b""))

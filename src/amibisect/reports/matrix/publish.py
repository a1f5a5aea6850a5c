"""Writing a night's outputs to a folder."""

import json
from pathlib import Path

from amibisect.matrices.night import Night
from amibisect.reports.matrix.result import night_document
from amibisect.reports.publish import RESULT, write_files, write_reports
from amibisect.reports.redaction import Redactor
from amibisect.store.runs import Store


def write_night(
    night: Night,
    store: Store,
    out: Path,
    redactor: Redactor,
    *,
    redact: bool = True,
    patterns: tuple[str, ...] = (),
    online: bool = False,
) -> Path:
    """Returns the file to open first."""
    result = json.dumps(night_document(night, store, redactor), indent=2) + "\n"
    write_files(out, {RESULT: result.encode()}, private=not redact)
    for bisection in night.summary.bisections:
        run, folder = store.read(bisection.run), bisection_folder(out, bisection.run)
        write_reports(run, folder, redact=redact, patterns=patterns, online=online)
    return out / RESULT


def bisection_folder(out: Path, run: str) -> Path:
    return out / "bisections" / run

"""Findings as a terminal shows them."""

import shutil
import textwrap
from collections.abc import Sequence

from amibisect.evidence.finding import Finding

_INDENT = " " * 16


def findings_text(findings: Sequence[Finding]) -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
    return "\n\n".join(_finding_text(finding, width) for finding in findings)


def _finding_text(finding: Finding, width: int) -> str:
    def paragraph(label: str, text: str) -> str:
        return textwrap.fill(
            text,
            width,
            initial_indent=f"  {label}".ljust(len(_INDENT)),
            subsequent_indent=_INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )

    # Evidence is never wrapped, so that it can be copied and searched for.
    evidence = "  Evidence".ljust(len(_INDENT)) + f"\n{_INDENT}".join(finding.evidence)
    return "\n".join(
        (
            f"{finding.severity.upper()}  {finding.id}"
            + ("  (hardware)" if finding.hardware else ""),
            paragraph("Observed", finding.summary),
            evidence,
            paragraph("Likely cause", finding.cause),
            paragraph("Next", finding.next),
        )
    )

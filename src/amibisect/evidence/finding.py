"""What diagnosis says about a log or a host."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    summary: str  # what was observed
    evidence: tuple[str, ...]
    cause: str  # what is suspected
    next: str
    hardware: bool = False  # points at this host, not at its release

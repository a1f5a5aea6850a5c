"""The state of one host at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from amibisect.core.trial import HostFacts
from amibisect.evidence.packages import Manifest

SNAPSHOT_FORMAT = 1


@dataclass(frozen=True)
class Probe:
    """What one collecting command printed."""

    output: str
    exit_code: int
    errors: str = ""


@dataclass(frozen=True)
class Snapshot:
    facts: HostFacts = field(default_factory=HostFacts)
    manifest: Manifest | None = None
    # Configuration that is not a package, by group and name. A group that could not be read is
    # absent, so that it is never compared; one that is empty was read.
    settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)  # why a fact was not found
    probes: Mapping[str, Probe] = field(default_factory=dict)
    format: int = SNAPSHOT_FORMAT

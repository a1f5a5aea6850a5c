"""The one word for a cell that every output uses, so that no two of them disagree."""

from enum import StrEnum

from amibisect.matrices.cells import CellOutcome, Change
from amibisect.matrices.night import CellResult


class Standing(StrEnum):
    """Most urgent first."""

    NEW_FAILURE = "new failure"
    FIXED = "fixed"
    FLAKY = "flaky"
    ERROR = "error"
    NOT_RUN = "not run"
    STILL_FAILING = "still failing"
    KNOWN_FAILURE = "known failure"
    SKIP = "skipped"
    PASS = "pass"
    IMPOSSIBLE = "impossible"

    @property
    def sign(self) -> str:
        return _SIGNS[self]

    @property
    def slug(self) -> str:
        return self.replace(" ", "-")

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def is_notable(self) -> bool:
        return self.rank < Standing.SKIP.rank


_RANKS = {standing: rank for rank, standing in enumerate(Standing)}
_SIGNS = dict(zip(Standing, "✕✓±!○✕✕–✓∅", strict=True))  # noqa: RUF001
_OF_CHANGE = {
    Change.NEW_FAILURE: Standing.NEW_FAILURE,
    Change.FIXED: Standing.FIXED,
    Change.FLAKY: Standing.FLAKY,
}
_OF_OUTCOME = {
    CellOutcome.PASS: Standing.PASS,
    CellOutcome.FAIL: Standing.STILL_FAILING,
    CellOutcome.SKIP: Standing.SKIP,
    CellOutcome.ERROR: Standing.ERROR,
    CellOutcome.NOT_RUN: Standing.NOT_RUN,
    CellOutcome.IMPOSSIBLE: Standing.IMPOSSIBLE,
}


def standing_of(cell: CellResult) -> Standing:
    if cell.change in _OF_CHANGE:
        return _OF_CHANGE[cell.change]
    if cell.known and cell.outcome is CellOutcome.FAIL:
        return Standing.KNOWN_FAILURE
    return _OF_OUTCOME[cell.outcome]

"""The newest release of each series that is safe to roll out. Free of I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from amibisect.core.target import Image
from amibisect.matrices.cells import CellOutcome, Change, Line
from amibisect.matrices.night import CellResult, Pin

_NO_OBJECTION = (CellOutcome.SKIP, CellOutcome.IMPOSSIBLE)


def pins_of(results: Sequence[CellResult], series: Mapping[str, Sequence[Image]]) -> list[Pin]:
    by_series: dict[str, dict[str, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        by_series[result.axes.series][result.axes.release].append(result)
    pins = []
    for name, releases in sorted(by_series.items()):
        cells = [cell for each in releases.values() for cell in each]
        testable = {cell.axes.line for cell in cells if cell.outcome not in _NO_OBJECTION}
        axes = cells[0].axes
        named = (axes.family, axes.k8s, axes.architecture)
        clean = [i for i in series[name] if _passes(releases.get(i.release, []), testable)]
        newest = (clean[-1].release, clean[-1].image_id, clean[-1].name) if clean else ()
        pins.append(Pin(*named, *newest))
    return pins


def _passes(cells: Sequence[CellResult], testable: set[Line]) -> bool:
    """A cell that does not apply is excused only if it applies to no other release either: a
    release whose driver has dropped one of the GPUs is not one to roll out."""
    counted = [cell for cell in cells if cell.axes.line in testable]
    return bool(counted) and all(
        cell.outcome is CellOutcome.PASS and cell.change is not Change.FLAKY for cell in counted
    )

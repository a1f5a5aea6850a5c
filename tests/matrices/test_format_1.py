"""A simulated night, on which v20251023 passed, in the first format of a matrix's history."""

import shutil
from pathlib import Path

from amibisect.core.units import DAY
from tests.support.nights import broken, column


def test_a_new_release_is_compared_with_it_and_bisected_back_to_it(nights):
    shutil.copytree(Path(__file__).with_name("format_1"), nights.store.folder)
    nights.publish("v20251108")
    nights.behaviour = broken("v20251029")
    night = nights.run(after=2 * DAY)
    (bisection,) = night.json["bisections"]
    assert column(night, "change") == ["new-failure"]
    assert (bisection["last_good"], bisection["first_bad"]) == ("v20251023", "v20251029")

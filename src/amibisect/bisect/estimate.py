"""What a bisection is likely to cost, and the most that it can."""

import math
from dataclasses import dataclass

from amibisect.core.conclusion import Goal
from amibisect.core.plan import RunPlan
from amibisect.core.units import HOUR, MINUTE
from amibisect.runners.budget import first_lifetime, reservation
from amibisect.runners.perform import time_allowed

TYPICAL_BOOT = 6 * MINUTE  # an assumption: until the driver has settled
TYPICAL_RUN = 2 * MINUTE
_CONFIRMING_BOOTS = 3  # what the statistical search adds when the failure shows every time


@dataclass(frozen=True)
class Estimate:
    boots: int
    seconds_each: float
    expected_usd: float
    worst_usd: float
    one_host_usd: float  # what the budget must hold for a launch


def estimate(plan: RunPlan) -> Estimate:
    reproducer, count = plan.reproducers[0], len(plan.points)
    hourly = max((offer.price.hourly_usd for offer in plan.offers.values()), default=0.0)
    boots = count if plan.search.goal is Goal.SWEEP else math.ceil(math.log2(count - 1)) + 2
    boots += 0 if plan.search.deterministic else _CONFIRMING_BOOTS
    seconds = TYPICAL_BOOT + min(reproducer.timeout, TYPICAL_RUN)
    longest = max(time_allowed(point.target, reproducer, True) for point in plan.points)
    return Estimate(
        boots=boots,
        seconds_each=seconds,
        expected_usd=boots * seconds * hourly / HOUR,
        # Faults and flakiness can ask for any number of hosts, so only the budget bounds it.
        worst_usd=plan.budget if hourly else 0.0,
        one_host_usd=reservation(hourly, first_lifetime(plan.launch, longest)),
    )

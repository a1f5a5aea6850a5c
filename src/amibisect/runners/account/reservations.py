"""A capacity reservation or Capacity Block that the user asked for."""

from dataclasses import dataclass
from typing import Any

from amibisect.core.aws import Aws, AwsError
from amibisect.core.errors import BlockedError, UsageError
from amibisect.core.units import MINUTE, format_instant

# EC2 starts to terminate a Capacity Block's instances this long before the block ends.
_BLOCK_NOTICE = 30 * MINUTE
_ULTRASERVER_NOTICE = 60 * MINUTE


@dataclass(frozen=True)
class Reservation:
    id: str
    instance_type: str
    zone: str
    capacity_block: bool
    free: int
    available_until: float | None


def find_reservation(aws: Aws, reservation_id: str) -> Reservation:
    """Raises unless an instance could start in it today."""
    try:
        found = aws.call(
            "ec2",
            "DescribeCapacityReservations",
            attempts=2,
            CapacityReservationIds=[reservation_id],
        )["CapacityReservations"]
    except AwsError as error:
        if not error.code.startswith("InvalidCapacityReservationId"):
            raise
        found = []
    if not found:
        raise UsageError(
            f"{aws.region} has no capacity reservation {reservation_id}.",
            "Check the id and --region.",
        )
    described = found[0]
    _require_active(reservation_id, described)
    block = described.get("ReservationType") == "capacity-block"
    until = described["EndDate"].timestamp() if described.get("EndDate") else None
    if until and block:
        ultraserver = described["InstanceType"].startswith("p6e-")
        until -= _ULTRASERVER_NOTICE if ultraserver else _BLOCK_NOTICE
    if until and until <= aws.clock.now():
        raise BlockedError(
            f"{reservation_id} could be used only until {format_instant(until)}.",
            "Extend it, or choose another.",
        )
    return Reservation(
        reservation_id,
        described["InstanceType"],
        described["AvailabilityZone"],
        block,
        described.get("AvailableInstanceCount", 0),
        until,
    )


def _require_active(reservation_id: str, described: dict[str, Any]) -> None:
    state = described["State"]
    if state == "active":
        return
    remedy = "Choose an active one."
    if state == "scheduled" and described.get("StartDate"):
        remedy = f"It starts at {format_instant(described['StartDate'].timestamp())}."
    raise BlockedError(f"The capacity reservation {reservation_id} is {state}.", remedy)

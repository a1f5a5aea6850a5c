"""What a refused launch means."""

from enum import Enum, auto

from amibisect.core.aws import AwsError


class Refusal(Enum):
    UNKNOWN_EFFECT = auto()  # an instance may exist
    TOKEN_USED = auto()  # one exists, or did
    ZONE = auto()  # another zone may have it, or this one later
    ZONE_NEVER = auto()
    QUOTA = auto()
    NOT_YET_VISIBLE = auto()  # a new profile, group or key has not reached EC2
    IMAGE_GONE = auto()
    FINAL = auto()


_BY_CODE = {
    "IdempotentInstanceTerminated": Refusal.TOKEN_USED,
    "IdempotentParameterMismatch": Refusal.TOKEN_USED,
    "InsufficientFreeAddressesInSubnet": Refusal.ZONE,
    "ReservationCapacityExceeded": Refusal.ZONE,
    "SpotMaxPriceTooLow": Refusal.ZONE,
    "Unsupported": Refusal.ZONE_NEVER,
    "VcpuLimitExceeded": Refusal.QUOTA,
    "InstanceLimitExceeded": Refusal.QUOTA,
    "MaxSpotInstanceCountExceeded": Refusal.QUOTA,
    "InvalidGroup.NotFound": Refusal.NOT_YET_VISIBLE,
    "InvalidKeyPair.NotFound": Refusal.NOT_YET_VISIBLE,
    "InvalidAMIID.NotFound": Refusal.IMAGE_GONE,
    "InvalidAMIID.Unavailable": Refusal.IMAGE_GONE,
}


def classify(error: AwsError) -> Refusal:
    # Credentials can expire between a request whose reply was lost and its retry.
    if error.transient or error.signed_out:
        return Refusal.UNKNOWN_EFFECT
    if error.image_withheld:
        return Refusal.IMAGE_GONE
    if error.code.endswith("Capacity"):
        return Refusal.ZONE
    if "Invalid IAM Instance Profile" in error.message:
        return Refusal.NOT_YET_VISIBLE
    return _BY_CODE.get(error.code, Refusal.FINAL)

"""Whether the operator may do what a run does."""

from collections.abc import Mapping, Sequence
from typing import Any

from amibisect.core import tags
from amibisect.core.aws import Aws, AwsError
from amibisect.core.plan import LaunchSettings, Offer
from amibisect.core.target import Image
from amibisect.core.units import format_instant
from amibisect.runners.account.names import partition_of
from amibisect.runners.account.problems import Problems

_RUN = "account-check"
_REMEDY = "`amibisect setup --print-policy` prints the permissions that are needed."
_ACCOUNT_REFUSALS = ("OptInRequired", "PendingVerification", "Blocked")


def arn_in(aws: Aws, account: str, service: str, resource: str) -> str:
    return f"arn:{partition_of(aws.region)}:{service}:{aws.region}:{account}:{resource}"


def denied_actions(
    aws: Aws, principal: str, actions: Sequence[str], resource: str = "*"
) -> list[str]:
    """Those that IAM's simulator refuses on a tagged resource. It can be wrong either way."""
    keys = (f"{scope}/{tags.RUN}" for scope in ("aws:ResourceTag", "ssm:resourceTag"))
    context = {**dict.fromkeys(keys, _RUN), "aws:RequestedRegion": aws.region}
    reply = aws.call(
        "iam",
        "SimulatePrincipalPolicy",
        attempts=1,
        PolicySourceArn=principal,
        ActionNames=list(actions),
        ResourceArns=[resource],
        ContextEntries=[
            {"ContextKeyName": key, "ContextKeyValues": [value], "ContextKeyType": "string"}
            for key, value in context.items()
        ],
    )
    results = reply["EvaluationResults"]
    return [each["EvalActionName"] for each in results if each["EvalDecision"] != "allowed"]


def check_control(aws: Aws, caller: str, launch: LaunchSettings, problems: Problems) -> None:
    """Simulated, since a dry run of these needs an instance to aim at."""
    account, resource = caller.split(":", 5)[4:]
    kind, *names = resource.split("/")
    if kind == "assumed-role":  # the session's ARN lacks the role's path
        caller = aws.call("iam", "GetRole", attempts=1, RoleName=names[0])["Role"]["Arn"]
    elif kind != "user":
        return
    on_host = ["ec2:TerminateInstances", "ec2:GetConsoleOutput"]
    on_host += ["ssm:SendCommand"] if launch.via == "ssm" else []
    host = arn_in(aws, account, "ec2", "instance/i-0123456789abcdef0")
    denied = denied_actions(aws, caller, on_host, host)
    if launch.via == "ssm":
        polling = ["ssm:DescribeInstanceInformation", "ssm:GetCommandInvocation"]
        denied += denied_actions(aws, caller, polling)
    if denied:
        problems.warn(f"Your policies seem not to allow {', '.join(denied)}.", _REMEDY)


def check_listing(aws: Aws, problems: Problems) -> None:
    """A run that cannot list instances can confirm neither a launch nor a termination."""
    try:
        aws.call("ec2", "DescribeInstances", attempts=2, DryRun=True)
    except AwsError as error:
        if _judge_dry_run(error, "list instances", problems):
            raise


def check_launch(
    aws: Aws,
    launch: LaunchSettings,
    instance_type: str,
    image: Image | None,
    offer: Offer | None,
    problems: Problems,
) -> str | None:
    """A dry run with the settings that policies tend to test: tags, profile, subnet and IMDSv2.

    Returns a refusal that is not about permission, and so may not hold for the real request.
    """
    labels = {**launch.tags, tags.RUN: _RUN, tags.EXPIRES: format_instant(aws.clock.now())}
    image_id = image.image_id if image else _any_image(aws, offer)
    try:
        aws.call(
            "ec2",
            "RunInstances",
            attempts=2,
            DryRun=True,
            ImageId=image_id,
            InstanceType=instance_type,
            MinCount=1,
            MaxCount=1,
            MetadataOptions={"HttpTokens": "required"},
            TagSpecifications=[
                {"ResourceType": kind, "Tags": tags.as_aws(labels)}
                for kind in ("instance", "volume", "network-interface")
            ],
            **_placed(launch, offer),
        )
    except AwsError as error:
        return _judge_dry_run(error, f"launch {instance_type}", problems)
    return None


def _placed(launch: LaunchSettings, offer: Offer | None) -> Mapping[str, Any]:
    request: dict[str, Any] = {}
    if profile := launch.instance_profile:
        request["IamInstanceProfile"] = {"Arn" if profile.startswith("arn:") else "Name": profile}
    if launch.spot:
        request["InstanceMarketOptions"] = {"MarketType": "spot"}
    if offer:
        request["SubnetId"] = offer.placements[0].subnet
    elif launch.subnets:
        request["SubnetId"] = launch.subnets[0]
    if launch.security_groups:
        request["SecurityGroupIds"] = list(launch.security_groups)
    return request


def _any_image(aws: Aws, offer: Offer | None) -> str:
    architecture = offer.architecture if offer else "x86_64"
    name = f"/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-{architecture}"
    return str(aws.call("ssm", "GetParameter", attempts=2, Name=name)["Parameter"]["Value"])


def _judge_dry_run(error: AwsError, attempt: str, problems: Problems) -> str | None:
    if error.code == "DryRunOperation":
        return None
    if error.transient:
        raise error
    reason = error.message.partition(" Encoded authorization")[0].rstrip(".")
    if error.denied:
        problems.error(f"You may not {attempt} ({error.action}): {reason}.", _REMEDY)
    elif error.code in _ACCOUNT_REFUSALS:
        problems.error(f"AWS will not {attempt} for this account: {reason}.", "Ask AWS Support.")
    else:
        return f"A dry run to {attempt} was refused ({error.code}): {reason}."
    return None

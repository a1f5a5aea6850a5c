"""Creating and updating the stack. Only these calls need more than the operator's policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from amibisect.core.aws import Aws, AwsError
from amibisect.core.errors import BlockedError, UsageError
from amibisect.core.units import MINUTE
from amibisect.runners.account.names import STACK, partition_of, where
from amibisect.runners.account.network import default_vpc
from amibisect.runners.account.stack import Stack, find_stack
from amibisect.runners.account.stack_design import StackDesign, render_template

_PATIENCE = 20 * MINUTE
_POLL = 5.0
_GITHUB_PROVIDER = ":oidc-provider/token.actions.githubusercontent.com"
_NEVER_CREATED = "ROLLBACK_COMPLETE"  # such a stack is empty, and can only be deleted


def design_stack(
    aws: Aws, current: Stack | None, *, vpc: str | None, bucket: bool | None, github: str | None
) -> StackDesign:
    """None keeps what the current stack has, so that a plain update removes nothing."""
    if current and not current.ours:  # an update would delete all that it holds
        raise BlockedError(
            f"The stack named {STACK} in {aws.region} was not made by `amibisect setup`.",
            "Remove it, or do without the stack by passing --instance-profile to each run.",
        )
    design = StackDesign.from_parameters(current.parameters if current and current.usable else {})
    if vpc and not aws.call("ec2", "DescribeVpcs", Filters=[where("vpc-id", vpc)])["Vpcs"]:
        raise UsageError(f"{aws.region} has no VPC {vpc}.", "Check --vpc and --region.")
    design = replace(
        design,
        vpc=vpc or design.vpc or default_vpc(aws) or "",
        bucket=design.bucket if bucket is None else bucket,
        github=design.github if github is None else github,
    )
    if design.github and not design.github_provider:
        with _as_administrator():
            listed = aws.call("iam", "ListOpenIDConnectProviders")["OpenIDConnectProviderList"]
        present = any(provider["Arn"].endswith(_GITHUB_PROVIDER) for provider in listed)
        design = replace(design, github_provider=not present)
    return design


def deploy(aws: Aws, design: StackDesign) -> tuple[Stack, bool]:
    """The stack once it has settled, and whether anything changed."""
    request: dict[str, Any] = {
        "StackName": STACK,
        "TemplateBody": render_template(partition_of(aws.region)),
        "Parameters": [
            {"ParameterKey": key, "ParameterValue": value}
            for key, value in design.parameters().items()
        ],
        "Capabilities": ["CAPABILITY_IAM"],
        "ClientRequestToken": f"{STACK}-{aws.clock.now() * 1000:.0f}",
    }
    with _as_administrator():
        current = _settled(aws)
        if current and current.status == _NEVER_CREATED:
            aws.call("cloudformation", "DeleteStack", StackName=STACK)
            current = _settled(aws, leaving=_NEVER_CREATED)
        try:
            if current:
                aws.call("cloudformation", "UpdateStack", attempts=4, **request)
            else:
                aws.call("cloudformation", "CreateStack", attempts=4, **request)
        except AwsError as error:
            if current and "No updates are to be performed" in error.message:
                return current, False
            if error.code != "TokenAlreadyExistsException":  # our first try did arrive
                raise
        stack = _settled(aws)
        if stack and stack.status in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            return stack, True
        raise BlockedError(
            f"The {STACK} stack did not deploy. {_first_failure(aws, stack)}",
            "Remove the cause, then run `amibisect setup` again.",
        )


def _settled(aws: Aws, leaving: str | None = None) -> Stack | None:
    deadline = aws.clock.now() + _PATIENCE
    while (stack := find_stack(aws)) and (stack.busy or stack.status == leaving):
        if aws.clock.now() >= deadline:
            raise BlockedError(
                f"The {STACK} stack is still {stack.status}.",
                "Follow it in the CloudFormation console, then run `amibisect setup` again.",
            )
        aws.clock.sleep(_POLL)
    return stack


def _first_failure(aws: Aws, stack: Stack | None) -> str:
    if stack is None:
        return "It was deleted meanwhile."
    reason = f"It is {stack.status}."
    for event in aws.items(
        "cloudformation", "DescribeStackEvents", "StackEvents", StackName=stack.id
    ):
        cause = event.get("ResourceStatusReason") or ""
        if cause == "User Initiated":  # newest first, so earlier deployments follow
            break
        if event["ResourceStatus"].endswith("_FAILED") and "cancelled" not in cause:
            reason = f"{event['LogicalResourceId']}: {cause}"
    return reason


@contextmanager
def _as_administrator() -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if not error.denied:
            raise
        raise BlockedError(
            error.cause,
            "Deploying creates IAM roles, so it needs an administrator. "
            "`amibisect setup --print-template` prints the template to hand to one.",
        ) from error

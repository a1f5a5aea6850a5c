"""The command that a report gives for repeating its run."""

from collections.abc import Sequence

from amibisect.core.plan import AMI_AXIS, RunPlan

_LOCAL_SWITCHES = {"--yes", "-y", "--json", "--no-redact"}
# A reader has none of these, and a --redact pattern may spell out what it hides.
_LOCAL_VALUES = {"--out", "--store", "--profile", "--redact"}


def repeat_command(arguments: Sequence[str], plan: RunPlan) -> tuple[str, ...]:
    """Without what only concerns this computer, and with `latest` and the region spelled out."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    words = iter(arguments[:split])
    newest = plan.points[-1].target.image
    kept: list[str] = []
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _LOCAL_VALUES or flag in ("--good", "--bad", "--ami"):
            value = value if equals else next(words, "")
            moving = value == "latest" and newest and (plan.axis == AMI_AXIS or flag == "--ami")
            if flag not in _LOCAL_VALUES:
                kept += [flag, newest.release if moving and newest else value]
        elif word not in _LOCAL_SWITCHES:
            kept.append(word)
    given = {word.partition("=")[0] for word in kept}
    if newest and plan.axis != AMI_AXIS and "--ami" not in given:
        kept += ["--ami", newest.release]
    if plan.region and "--region" not in given:
        kept += ["--region", plan.region]
    return (*kept, *arguments[split:])

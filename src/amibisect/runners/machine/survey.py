"""A look at the machine before the plan is confirmed. It leaves nothing there."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from amibisect.core.clock import Clock
from amibisect.core.errors import BlockedError, UsageError
from amibisect.core.plan import MachineSettings, RunPlan
from amibisect.runners.machine import changes
from amibisect.runners.machine.access import LOCAL, LOGIN_REMEDY, transport_to
from amibisect.runners.machine.answers import (
    ANSWER_SECONDS,
    Answer,
    question,
    read_answer,
    require_not_abandoned,
    why_not_idle,
)

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def check_machine(
    plan: RunPlan, asked: MachineSettings, clock: Clock
) -> tuple[MachineSettings, list[str]]:
    """The settings, cut down to the changes that the plan needs, and warnings."""
    host, needed = asked.host, changes.needed_changes(plan)
    changes.check_names(asked.allowed_changes)
    if host == LOCAL:
        _refuse_reboot(needed)
    changes.require_allowed(needed, asked.allowed_changes, host)
    sudo = bool(needed) or any(point.target.container for point in plan.points)
    with closing(transport_to(host, plan.launch.ssh, clock, sudo=sudo)) as transport:
        if not transport.reachable():
            raise BlockedError(f"Cannot reach {host}: {transport.last_problem}.", LOGIN_REMEDY)
        seen, gpus = (
            read_answer(transport.run(question(operation, plan.run), ANSWER_SECONDS))
            for operation in ("look", "gpus")
        )
    if _is_this_machine(seen):
        _refuse_reboot(needed)
    require_not_abandoned(seen, host)
    if needed and not seen["privileged"]:
        raise BlockedError(
            f"Changing {host} ({', '.join(needed)}) needs root, and {seen['user'][0]} is not.",
            "Run amibisect as root." if host == LOCAL else "Use a login with password-free sudo.",
        )
    settings = replace(asked, allowed_changes=tuple(needed), sudo=sudo, user=seen["user"][0])
    return settings, _warnings(seen, why_not_idle(gpus), settings)


def _warnings(seen: Answer, busy: str | None, machine: MachineSettings) -> list[str]:
    if seen["holder"]:
        return [f"Run {seen['holder'][0]} is using {machine.host}. This one will wait its turn."]
    if busy and machine.allowed_changes:
        raise BlockedError(
            f"{machine.host} cannot be changed now: {busy}.", "Run again when they are idle."
        )
    if busy:
        return [f"On {machine.host}, {busy}. That work and the trials may disturb each other."]
    return []


def _is_this_machine(seen: Answer) -> bool:
    with suppress(OSError):
        return _BOOT_ID.read_text().strip() in seen["boot"]
    return False


def _refuse_reboot(needed: dict[str, str]) -> None:
    if changes.REBOOT in needed:
        raise UsageError(
            f"This run would reboot the machine that amibisect runs on, {needed[changes.REBOOT]}.",
            "Run it from another machine, with --host USER@HOST.",
        )

"""The changes to a machine's system that `--allow` can permit, and which of them a plan needs."""

from collections.abc import Collection, Iterable

from amibisect.core.errors import UsageError
from amibisect.core.plan import RunPlan
from amibisect.core.text import did_you_mean
from amibisect.runners import trial_job
from amibisect.runners.checks import CHECKS
from amibisect.runners.host_job import HostJob

DRIVER, REBOOT, DAEMON_RELOAD, RUNTIME = "driver", "reboot", "daemon-reload", "runtime"
CHANGES = {
    DRIVER: "replace the driver's packages",
    REBOOT: "reboot",
    DAEMON_RELOAD: "run systemctl daemon-reload",
    RUNTIME: "start and configure the container runtime",
}
# By script, the operations that only read, or only touch the run's own files.
_HARMLESS = {"packages/main.sh": {"survey", "offer", "confirm", "forget"}}
_CHANGE_OF_SCRIPT = {"packages/main.sh": DRIVER}


def check_names(allowed: Iterable[str]) -> None:
    for name in allowed:
        if name not in CHANGES:
            raise UsageError(f"--allow {name} names no change.", did_you_mean(name, CHANGES))


def needed_changes(plan: RunPlan) -> dict[str, str]:
    """Each change, with what asks for it."""
    needed = {}
    if any(point.target.driver for point in plan.points):
        needed = {DRIVER: "to install another driver", REBOOT: "to load another driver"}
    for reproducer in plan.reproducers:
        if reproducer.reboot_after_setup:
            needed.setdefault(REBOOT, "for --reboot-after-setup")
        if reproducer.check and CHECKS[reproducer.check].changes_system:
            needed[DAEMON_RELOAD] = f"for the {reproducer.check} check"
    return needed


def require_allowed(needed: dict[str, str], allowed: Collection[str], host: str) -> None:
    if missing := [name for name in needed if name not in allowed]:
        what = "; ".join(f"{CHANGES[name]}, {needed[name]}" for name in missing)
        raise UsageError(
            f"This run would change {host}, where someone's work may be running. It would {what}.",
            f"If that is all right, add: {' '.join(f'--allow {name}' for name in missing)}",
        )


def change_made_by(job: HostJob, plan: RunPlan) -> str | None:
    """A script that is not known here counts as a change that nothing allows."""
    if job.script == trial_job.SCRIPT:
        return (
            DAEMON_RELOAD if job.runs_reproducer and DAEMON_RELOAD in needed_changes(plan) else None
        )
    if job.script == "trial/clean_up.sh" or _HARMLESS.get(job.script, set()) & {*job.arguments[:1]}:
        return None
    return _CHANGE_OF_SCRIPT.get(job.script, job.script)

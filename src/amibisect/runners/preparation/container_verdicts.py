"""What trouble with a runtime, an image or a container means for a trial. Free of I/O."""

import re
from dataclasses import replace

from amibisect.core.reproducer import Reproducer
from amibisect.core.text import printable
from amibisect.core.trial import Cause, Outcome, Result
from amibisect.core.units import format_duration
from amibisect.evidence.tool_output import key_values
from amibisect.runners.host_job import JobOutput
from amibisect.runners.preparation.container_image import NGC_KEY, is_on_ngc, login_for

_RUNTIME_PROBLEMS = {
    "absent": "the host has neither Docker nor containerd",
    "silent": "{unit} runs, but does not answer this user",
    "stopped": "{unit} is stopped, and starting it needs --allow",
    "unstartable": "{unit} could not be started",
}
_PASSING_TROUBLE = re.compile(
    r"toomanyrequests|429 Too Many|\b50[0234] [A-Z]|connection reset|unexpected EOF"
    r"|TLS handshake timeout"
)
_NOT_AUTHORISED = re.compile(r"(?i)unauthori[sz]ed|denied|forbidden|no basic auth")
# As opposed to an option or a runtime that the engine does not know.
_INJECTION_FAILED = re.compile(r"OCI runtime create failed|nvidia-container-cli: |CDI device")
_OUT_OF_MEMORY = 137


def unprepared(reason: str, said: str = "") -> Result:
    line = printable(said).strip().rpartition("\n")[2][:1000]
    return Result(Outcome.SKIP, Cause.PREPARATION, reason, failing_line=line or None)


def refusal_of(
    output: JobOutput, image: str, reproducer: Reproducer, pull_seconds: float
) -> Result | None:
    """The trial's result, if container/prepare.sh did not get as far as a working container."""
    record = key_values(output.text("record"))
    problem = record.get("problem", "")
    if problem in _RUNTIME_PROBLEMS:
        return unprepared(_RUNTIME_PROBLEMS[problem].format(unit=record.get("unit")), output.log)
    if problem == "slow":
        limit = format_duration(pull_seconds)
        return unprepared(f"{image} was not pulled within {limit}, which --pull-timeout raises")
    if problem:
        return _failed_pull(output, image, reproducer, record.get("engine"))
    if output.exit_code or "engine" not in record:
        reason = f"preparing the container failed on the host (exit code {output.exit_code})"
        return replace(unprepared(reason, output.log), outcome=Outcome.ERROR, cause=Cause.CLOUD)
    probe = key_values(output.text("probe"))
    if "started" not in probe:
        said = _without_hint(output.text("probe"))
        return unprepared(f"{image} does not start, even without GPUs", said)
    if reproducer.check and "python3" not in probe:
        return unprepared(f"the {reproducer.check} check needs python3, which {image} lacks")
    return None


def in_light_of_the_container(result: Result, output: JobOutput, reproducer: Reproducer) -> Result:
    """Corrects a result whose exit code and output were the engine's, not the reproducer's."""
    record = key_values(output.text("record"))
    if "container.unstarted" in record:
        return _unstarted(replace(result, exit_code=None), output, reproducer)
    lost = "container.cut_short" in record and result.exit_code not in (None, _OUT_OF_MEMORY)
    decided = "run/fail-line" in output.files or "run/pass-line" in output.files
    if lost and not decided:
        reason = f"the runtime lost the container (its exit code was {result.exit_code})"
        return Result(Outcome.ERROR, Cause.CLOUD, reason)
    return result


def _unstarted(result: Result, output: JobOutput, reproducer: Reproducer) -> Result:
    if "container.no_cdi_spec" in key_values(output.text("record")):
        return unprepared("the host has no CDI specification, and none could or might be made")
    starts_without_gpus = "started" in key_values(output.text("container/control"))
    if not (starts_without_gpus and _INJECTION_FAILED.search(output.text("run/head"))):
        return unprepared("the runtime could not start the container")
    reason = "the container starts without GPUs, but not with them"
    if reproducer.fail_pattern is None:
        return Result(Outcome.FAIL, Cause.EXIT_CODE, reason)
    if result.outcome is Outcome.FAIL:
        return Result(Outcome.FAIL, Cause.PATTERN, reason)
    return Result(Outcome.SKIP, Cause.OTHER_FAILURE, f"{reason}, and without the fail pattern")


def _failed_pull(
    output: JobOutput, image: str, reproducer: Reproducer, engine: str | None
) -> Result:
    said, reason = output.text("pull-error"), f"{image} could not be pulled"
    if "login-error" in output.files:
        why = (output.text("secret-error") + output.text("login-error")).strip()
        return unprepared(f"{reason}: the login failed", why.partition("\n")[0])
    if _PASSING_TROUBLE.search(said):
        return replace(unprepared(reason, said), outcome=Outcome.ERROR, cause=Cause.CLOUD)
    if _NOT_AUTHORISED.search(said):
        has_login = bool(login_for(image, reproducer).user)
        if engine == "ctr":
            reason += ": a login needs Docker or nerdctl on the host"
        elif is_on_ngc(image) and not has_login:
            reason += f": if it is private, add --secret {NGC_KEY}=PARAMETER"
    return unprepared(reason, said)


def _without_hint(said: str) -> str:
    """Docker follows its complaint with a pointer to its help."""
    return re.sub(r"(?m)^(See|Run) 'docker .*", "", said)

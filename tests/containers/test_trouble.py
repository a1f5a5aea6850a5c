"""Trouble with the runtime or the image is no verdict, unless only the GPUs are at fault."""

import pytest

from amibisect.core.trial import Cause, Outcome
from tests.containers.conftest import IMAGE

UNPREPARED = (Outcome.SKIP, Cause.PREPARATION)
ECR_IMAGE = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/train:7"
HOOK_FAILED = (
    "OCI runtime create failed: nvidia-container-cli: mount error: file creation failed: "
    "/usr/lib64/libnvidia-ml.so.1: file exists"
)


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("manifest unknown", UNPREPARED),
        ("toomanyrequests: You have reached your pull rate limit", (Outcome.ERROR, Cause.CLOUD)),
    ],
)
def test_a_failed_pull_is_never_a_failure(trial, host, said, verdict):
    host.write(f"sandbox/registry/{IMAGE}/refusal", said)

    result = trial("exit 1", fail_pattern=".")

    assert (result.outcome, result.cause) == verdict
    assert (result.reason, result.failing_line) == (
        f"{IMAGE} could not be pulled",
        f"nerdctl: {said}",
    )
    assert said in (trial.folder / "preparation.log").read_text()


@pytest.mark.parametrize(
    ("image", "login", "secrets"),
    [
        (ECR_IMAGE, "AWS:simulated-for-eu-west-1", []),
        (IMAGE, "$oauthtoken:nvapi-abcdef", ["NGC_API_KEY=/amibisect/ngc"]),
    ],
)
def test_a_login_is_used_for_the_pull_and_then_gone(trial, host, image, login, secrets):
    host.allow("python3")
    host.write(f"sandbox/registry/{image}/login", f"{login}\n")
    host.write("sandbox/parameters/amibisect/ngc", "nvapi-abcdef")

    result = trial("true", image=image, secrets=secrets)

    assert result.outcome is Outcome.PASS
    assert login.partition(":")[2] not in host.read("sandbox/engine-calls")
    assert list((host.root / "dev/shm").iterdir()) == []


@pytest.mark.parametrize(
    ("engine", "advice"),
    [("docker", "add --secret NGC_API_KEY="), ("ctr", "a login needs Docker or nerdctl")],
)
def test_a_private_image_says_what_it_needs(trial, host, advice):
    host.write(f"sandbox/registry/{IMAGE}/login", "someone:else\n")

    result = trial("true")

    assert result.outcome is Outcome.SKIP
    assert advice in result.reason


def test_an_option_that_the_engine_refuses_is_a_skip(trial):
    result = trial("true", container_args=["--no-such=1"])

    assert (result.outcome, result.cause) == UNPREPARED
    assert result.failing_line == "nerdctl: unknown flag: --no-such=1"


@pytest.mark.parametrize(
    ("engine", "said", "pattern", "verdict"),
    [
        ("docker", HOOK_FAILED, None, (Outcome.FAIL, Cause.EXIT_CODE)),
        ("nerdctl", HOOK_FAILED, "file exists", (Outcome.FAIL, Cause.PATTERN)),
        ("nerdctl", HOOK_FAILED, "Error 802", (Outcome.SKIP, Cause.OTHER_FAILURE)),
        ("nerdctl", "failed to create snapshot: no space left on device", "failed", UNPREPARED),
    ],
)
def test_a_container_that_does_not_start_fails_only_for_its_gpus(
    trial, host, said, pattern, verdict
):
    host.write("sandbox/injection-error", said)

    result = trial("true", fail_pattern=pattern)

    assert (result.outcome, result.cause, result.exit_code) == (*verdict, None)
    assert said in result.failing_line
    assert result.signature == ("toolkit-mount-conflict" if said == HOOK_FAILED else None)


def test_a_runtime_that_dies_under_the_reproducer_is_an_error(trial):
    result = trial('echo 255 >"$(echo "$AMIBISECT_ROOT"/sandbox/containers/*)/code"; kill -9 0')

    assert (result.outcome, result.cause) == (Outcome.ERROR, Cause.CLOUD)


@pytest.mark.parametrize(
    ("missing", "options", "reason"),
    [
        (["nerdctl"], {}, "the host has neither Docker nor containerd"),
        (
            ["nvidia-container-runtime", "nvidia-container-cli"],
            {"script": "true"},
            "nerdctl cannot pass GPUs on without the NVIDIA Container Toolkit",
        ),
        ([], {"check": "cuda-init"}, f"the cuda-init check needs python3, which {IMAGE} lacks"),
    ],
)
def test_what_is_missing_is_named(trial, host, missing, options, reason):
    host.remove(*missing)

    result = trial(**options)

    assert (result.outcome, result.cause, result.reason) == (*UNPREPARED, reason)

import re

import pytest

from amibisect.core.trial import Cause, Outcome
from tests.containers.conftest import IMAGE
from tests.support.host_folder import is_running


@pytest.mark.parametrize(
    ("engine", "injection", "shared_memory"),
    [
        ("docker", "--gpus=all", "--shm-size=64g"),
        ("nerdctl", "nvidia-container-runtime, as on a Kubernetes node", "--shm-size=64g"),
        ("ctr", "nvidia-container-runtime, as on a Kubernetes node", "dst=/dev/shm"),
    ],
)
def test_the_reproducer_runs_in_the_image_with_gpus(trial, host, engine, injection, shared_memory):
    host.write(f"sandbox/registry/{IMAGE}/env", "CUDA_VERSION=13.0.1\n")

    result = trial(
        'echo "$CUDA_VERSION $(cat made)" && nvidia-smi >trace',
        setup='echo "by setup${CUDA_VERSION:-}" >made',
        expect_files=["trace"],
        collect=["trace"],
    )

    assert (result.outcome, trial.output) == (Outcome.PASS, "13.0.1 by setup\n")
    assert (trial.folder / "collected/trace").exists()
    facts = dict(result.container)
    assert re.fullmatch("sha256:[0-9a-f]{64}", facts.pop("digest"))
    assert facts == {
        "image": IMAGE,
        "runtime": f"{engine} 2.1.6, started by amibisect",
        "gpu_injection": injection,
        "cuda_driver_api": "13.1",
        "cuda_toolkit": "13.0.1",
    }
    assert shared_memory in host.started
    assert host.holds("containers") == []


def test_values_reach_the_container_and_no_command_line(trial, host):
    host.allow("python3")
    secret, awkward = "it's a\n$(secret) \\ value", 'two\nlines $HOME `a` "b"'
    host.write("sandbox/parameters/amibisect/token", secret)
    host.write("expected", secret)

    result = trial(
        '[ "$TOKEN" = "$(cat "$AMIBISECT_ROOT/expected")" ] && '
        'printf "%s|" "$TOKEN" "$V" "$DOCKER_HOST"',
        env=[f"V={awkward}", "DOCKER_HOST=not-for-the-client"],
        secrets=["TOKEN=/amibisect/token"],
    )

    assert result.outcome is Outcome.PASS
    assert trial.output == f"{'*' * len(secret)}|{awkward}|not-for-the-client|"
    assert not re.search("secret|lines|not-for", host.read("sandbox/engine-calls"))
    kept = (path for path in (host.root / "var").rglob("*") if path.is_file())
    assert not any(b"$(secret)" in path.read_bytes() for path in kept)


@pytest.mark.parametrize("engine", ["docker"])
@pytest.mark.parametrize(
    ("script", "code", "verdict"),
    [
        ("exit 125", 125, (Outcome.SKIP, Cause.EXIT_CODE)),
        ("no-such-program", 127, (Outcome.ERROR, Cause.BROKEN)),
        ("kill -SEGV $$", 139, (Outcome.FAIL, Cause.EXIT_CODE)),
    ],
)
def test_the_reproducers_own_exit_code_keeps_its_meaning(trial, script, code, verdict):
    result = trial(script)

    assert (result.exit_code, (result.outcome, result.cause)) == (code, verdict)


@pytest.mark.parametrize(
    ("engine", "options", "verdict"),
    [
        ("ctr", {"timeout": 1.5}, (Outcome.FAIL, Cause.TIMEOUT)),
        ("docker", {"pass_pattern": r"^\d+$"}, (Outcome.PASS, Cause.PATTERN)),
    ],
)
def test_a_container_that_does_not_end_is_removed(trial, host, options, verdict):
    host.allow("python3")

    result = trial("trap '' TERM; echo $$; exec sleep 60", **options)

    assert (result.outcome, result.cause) == verdict
    assert not is_running(trial.output)
    assert host.holds("containers") == []


def test_a_repeat_pulls_nothing_and_starts_clean_even_after_an_abandoned_trial(trial, host):
    script = "[ ! -e litter ] && touch litter"
    first = trial(script)
    name = re.search(r"--name (\S+)", host.started)[1]
    (host.root / "sandbox/containers" / name).mkdir()

    repeat = trial(script)

    assert (first.outcome, repeat.outcome) == (Outcome.PASS, Outcome.PASS)
    assert first.container == repeat.container
    assert host.read("sandbox/engine-calls").count(" pull ") == 1


def test_the_options_of_a_pasted_docker_line_apply(trial, host):
    host.allow("bash")
    pasted = "-it --rm --gpus all --ipc=host --ulimit memlock=-1 --cap-add SYS_ADMIN"

    result = trial('echo "$SIMULATED_GPUS"', container_args=[pasted, "--entrypoint=bash"])

    assert (result.outcome, trial.output) == (Outcome.PASS, "hook\n")
    assert "--ipc=host --ulimit=memlock=-1 --cap-add=SYS_ADMIN --gpus=all" in host.started
    assert "--shm-size" not in host.started


def test_a_host_without_gpus_asks_for_none(trial, host):
    (host.root / "proc/driver/nvidia/params").unlink()
    (host.root / "proc/driver/nvidia").rmdir()

    result = trial('[ -z "$SIMULATED_GPUS" ]')

    assert result.outcome is Outcome.PASS
    assert result.container["gpu_injection"] == "none, as the host has no GPU"


def test_pytorchs_build_is_read_without_importing_it(trial, host):
    host.allow("python3")
    host.write("site/torch/__init__.py", "raise SystemExit(1)")
    host.write("site/torch/version.py", "__version__ = '2.8.0'\ncuda = '12.9'\n")
    host.write(f"sandbox/registry/{IMAGE}/env", f"PYTHONPATH={host.root}/site CUDA_VERSION=1\n")
    host.stand_in("nvcc", "echo 'Cuda compilation tools, release 13.0, V13.0.48'")

    facts = trial("true").container

    assert (facts["pytorch"], facts["cuda_toolkit"]) == ("2.8.0, for CUDA 12.9", "13.0.48")

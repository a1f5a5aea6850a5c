"""The engine is a stand-in, but the image is real: its Python runs in a chroot of the layer."""

import hashlib
import json
import shlex
import subprocess
import sys

import pytest

from tests.support.system import program

ENGINE = r"""
root=$AMIBISECT_ROOT/container
echo "$*" >>"$AMIBISECT_ROOT/engine.log"
for last; do :; done
case $* in
info* | version) echo '{"nvidia": {}}' ;;
load* | 'images import'*)
    mkdir "$root" && tar -xf "$last" -C "$AMIBISECT_ROOT" && tar -xf "$root/../layer.tar" -C "$root"
    ;;
run*)
    case $* in
    *NVIDIA_VISIBLE_DEVICES=all*) eval "$INJECT" ;;
    *) eval "$PLAIN" ;;
    esac
    shift $(($# - 5))
    exec $ENTER "$root" "$@"
    ;;
esac
"""
ENTER = """
import json, os, sys
_, root, *command = sys.argv
with open(f"{root}/../config.json") as file:
    config = json.load(file)["config"]
os.chroot(root)
os.chdir(config["WorkingDir"])
variables = dict(each.split("=", 1) for each in config["Env"])
variables["LD_LIBRARY_PATH"] += ":/injected"
os.execve(command[0], command, variables)
"""


@pytest.fixture
def contained(host, check, libcuda, tmp_path):
    unshare = [program("unshare"), "--map-root-user"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed, and a chroot needs one")
    (tmp_path / "enter.py").write_text(ENTER)
    host.prints("systemctl", "")

    def run(engine="docker", **variables):
        host.stand_in(engine, ENGINE)
        defaults = {
            "ENTER": shlex.join([*unshare, sys.executable, "-S", str(tmp_path / "enter.py")]),
            "INJECT": f'cp -r {libcuda.parent} "$root/injected"',
        }
        return check("gpu-container", **(defaults | variables))

    return run


@pytest.mark.parametrize("engine", ["docker", "nerdctl", "ctr"])
def test_cuda_starts_before_and_after_the_reload(contained, host, engine):
    done = contained(engine)
    assert (done.code, done.output.count("Loaded libcuda.so.1")) == (0, 2)
    *_, last_call = (host.root / "engine.log").read_text().splitlines()
    assert last_call.startswith(("rmi -f localhost/", "images rm localhost/"))
    layer = hashlib.sha256((host.root / "layer.tar").read_bytes()).hexdigest()
    config = json.loads((host.root / "config.json").read_text())
    assert config["rootfs"]["diff_ids"] == [f"sha256:{layer}"]


def test_gpus_lost_at_the_reload_fail(contained, host):
    host.stand_in("systemctl", ': >"$AMIBISECT_ROOT/container/devices-revoked"')
    done = contained()
    assert (done.code, done.signature) == (1, "container-lost-gpus")


@pytest.mark.parametrize(
    ("variables", "code", "signature"),
    [
        ({"INJECT": ":"}, 1, "driver-library-missing"),
        ({"INJECT": "echo unresolvable CDI devices; exit 125"}, 1, "cdi-unresolvable"),
        ({"PLAIN": "echo no space left on device; exit 125"}, 125, None),
    ],
)
def test_only_trouble_that_involves_the_gpu_fails(contained, variables, code, signature):
    done = contained(**variables)
    assert (done.code, done.signature) == (code, signature)


def test_without_an_engine_it_skips(check):
    assert check("gpu-container").code == 125


def test_an_image_that_cannot_be_loaded_skips(check, host):
    host.stand_in("docker", '[ "$1" = info ] && echo {}')
    done = check("gpu-container")
    assert (done.code, done.output) == (125, "SKIP: the image could not be loaded: \n")

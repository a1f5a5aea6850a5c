"""The way to an instance, for the run and for a person."""

import re
import shlex
from collections.abc import Collection

from amibisect.core.aws import Aws
from amibisect.core.clock import Clock
from amibisect.core.errors import UsageError
from amibisect.core.plan import SshSettings
from amibisect.core.target import Image
from amibisect.runners.ec2.instances import Instance, console_output
from amibisect.runners.transports.ssh import SshEndpoint, SshTransport

_FINGERPRINTS = re.compile(
    r"BEGIN SSH HOST KEY FINGERPRINTS(.*?)END SSH HOST KEY FINGERPRINTS", re.DOTALL
)


def console_fingerprints(console: str) -> list[str]:
    """The host keys that cloud-init printed."""
    return re.findall(r"SHA256:[A-Za-z0-9+/]{43}", "\n".join(_FINGERPRINTS.findall(console)))


def ssh_transport(
    aws: Aws, instance: Instance, image: Image, settings: SshSettings, key_file: str, clock: Clock
) -> SshTransport:
    def fingerprints() -> Collection[str]:
        return console_fingerprints(console_output(aws, instance.id) or "")

    endpoint = SshEndpoint(
        host=_address(instance, settings),
        port=settings.port,
        user=settings.user or image.ssh_user,
        key_file=key_file,
        known_hosts=settings.known_hosts,
        fingerprints=None if settings.known_hosts else fingerprints,
    )
    return SshTransport(endpoint, clock)


def ssh_command(instance: Instance, image: Image, settings: SshSettings, key_file: str) -> str:
    port = ["-p", str(settings.port)] if settings.port else []
    login = f"{settings.user or image.ssh_user}@{_address(instance, settings)}"
    return shlex.join(["ssh", "-i", key_file, *port, login])


def ssm_command(instance: Instance, region: str, profile: str | None) -> str:
    command = ["aws", "ssm", "start-session", "--region", region, "--target", instance.id]
    return shlex.join(command + (["--profile", profile] if profile else []))


def _address(instance: Instance, settings: SshSettings) -> str:
    addresses = {
        "public": instance.public_address,
        "private": instance.private_address,
        "id": instance.id,
    }
    address = addresses[settings.address]
    if address is None:
        raise UsageError(
            f"{instance.id} has no {settings.address} address.",
            "Start a run in a subnet that assigns one, or with --ssh-address private.",
        )
    return address

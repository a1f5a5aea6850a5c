"""Whether a list can show that a package is absent, or may merely leave it out."""

import re
from collections.abc import Iterator

from amibisect.evidence.packages import Manifest

# Every Linux host has a C library, a shell and a package manager.
_ESSENTIALS = ({"glibc", "libc6"}, {"bash", "dash"}, {"rpm", "dpkg"})
_FEWEST_ON_A_HOST = 100
_CLEAR_SHORTFALL = 20
_NOT_PACKAGES = {"ena"}  # EKS lists this built-in module's version among its packages
_NAME_LIKE = re.compile(r"[\w+][\w+.-]{0,200}")


class Coverage:
    """What one manifest's silence means, beside the manifest that it is compared with."""

    def __init__(self, manifest: Manifest, other: Manifest) -> None:
        self.partial = not manifest.complete or _looks_like_an_excerpt(manifest, other)
        self._unlike = manifest.scheme != other.scheme
        self._in_doubt = {name for line in manifest.unreadable for name in _possible_names(line)}

    def rules_out(self, name: str) -> bool:
        return not (self.partial or self._unlike or name in self._in_doubt or name in _NOT_PACKAGES)


def _looks_like_an_excerpt(manifest: Manifest, other: Manifest) -> bool:
    """People paste the output of grep or head without the command that would give it away."""
    if manifest.origin != "file":
        return False
    size, other_size = len(manifest.packages), len(other.packages)
    essentials = _essentials_in(manifest)
    if essentials == len(_ESSENTIALS) and size >= _FEWEST_ON_A_HOST:
        return False
    if other_size - size >= max(size, _CLEAR_SHORTFALL):
        return True
    return size < other_size and _essentials_in(other) - essentials >= 2


def _essentials_in(manifest: Manifest) -> int:
    names = {package.name for package in manifest.packages}
    return sum(not names.isdisjoint(either) for either in _ESSENTIALS)


def _possible_names(line: str) -> Iterator[str]:
    """Each package that a damaged line may have been about."""
    for word in _NAME_LIKE.findall(line)[:3]:
        yield word
        yield from (word[: end.start()] for end in re.finditer(r"-\d|\.|-$", word))

"""The container's side of gpu-container: starts CUDA once for each line that it reads.

It ends with its input, so the container goes away even if the check is killed.
"""

import subprocess
import sys

from .verdict import say

STARTED = "container started"
RESULT = "cuda-init exit code: "


def main() -> None:
    say(STARTED)
    for _ in sys.stdin:
        # A new process each time, because devices that are already open stay usable.
        command = [sys.executable, "-B", "-S", "-m", f"{__package__}.cuda_init"]
        say(f"{RESULT}{subprocess.call(command)}")


if __name__ == "__main__":
    main()

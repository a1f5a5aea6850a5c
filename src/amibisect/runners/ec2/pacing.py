"""Taking turns at RunInstances, so that many launches at once are not throttled into giving up."""

import threading

# EC2's published limit on RunInstances requests.
_BURST = 5
_PER_SECOND = 2


class LaunchPacer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_turn = 0.0

    def seconds_to_wait(self, now: float) -> float:
        """Takes the next turn."""
        with self._lock:
            earliest = now - (_BURST - 1) / _PER_SECOND
            self._last_turn = max(self._last_turn + 1 / _PER_SECOND, earliest)
            return max(self._last_turn - now, 0.0)

"""Lines that tell the user what long work is doing."""

import threading
import time
from collections.abc import Callable

from gusset.files import size_text

_SECONDS_BETWEEN_REPORTS = 5


class Progress:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._received = 0
        self._reported_at = time.monotonic()

    def say(self, message: str) -> None:
        with self._lock:
            self._write(f"{message}\n")

    def warn(self, message: str) -> None:
        self.say(f"Warning: {message}")

    def received(self, name: str, count: int) -> None:
        with self._lock:
            self._received += count
            if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
                self._reported_at = time.monotonic()
                self._write(f"Downloaded {size_text(self._received)} so far; now {name}\n")

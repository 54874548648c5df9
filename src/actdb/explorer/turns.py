"""Letting a writer in. Any reader blocks it, and pages that overlap could hold the file without a break."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Condition

import psutil

from actdb.index.connection import running_ingest

SPELL_BESIDE_INGEST = 1  # Seconds of unbroken reading, after which the file is let go.
LONGEST_SPELL = 30  # For other writers, which leave no sign that they wait.
BREAK_SECONDS = 0.15  # A waiting writer tries every 0.02 s.


class Turns:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.changed = Condition()
        self.readers = 0
        self.spell_began = self.freed = 0.0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self.changed:
            while True:
                now = time.monotonic()
                if self.readers == 0 and now - self.freed >= BREAK_SECONDS:
                    self.spell_began = now
                if now - self.spell_began < self.spell():
                    break
                self.changed.wait(BREAK_SECONDS / 4)
            self.readers += 1
        try:
            yield
        finally:
            with self.changed:
                self.readers -= 1
                self.freed = time.monotonic()

    def spell(self) -> float:
        pid = running_ingest(self.path) or ""
        return SPELL_BESIDE_INGEST if pid.isdecimal() and psutil.pid_exists(int(pid)) else LONGEST_SPELL

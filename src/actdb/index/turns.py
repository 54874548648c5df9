"""Letting a waiting writer in. Any reader blocks it, and readers that overlap could hold the file without a break."""

import time
from contextlib import suppress
from pathlib import Path

SIGN_SECONDS = 1  # A writer renews its sign many times in this, so an older one is from a writer that was killed.
LONGEST_YIELD = 10  # Past this, whoever blocks the writer is not going to leave soon.


def sign_file(path: Path) -> Path:
    return path.with_name(path.name + ".waiting")


def ask_for_turn(path: Path) -> None:
    with suppress(OSError):  # The writer can still get in by luck.
        sign_file(path).touch()


def stop_asking(path: Path) -> None:
    with suppress(OSError):
        sign_file(path).unlink()


def is_writer_waiting(path: Path) -> bool:
    try:
        return abs(time.time() - sign_file(path).stat().st_mtime) < SIGN_SECONDS
    except OSError:
        return False


def let_writer_in(path: Path) -> None:
    deadline = time.monotonic() + LONGEST_YIELD
    while is_writer_waiting(path) and time.monotonic() < deadline:
        time.sleep(0.02)

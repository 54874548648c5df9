"""What actdb tells the user on stderr: notes and progress."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from actdb.advice import completed

SECONDS_BETWEEN_LOG_LINES = 10

# Control codes, and the marks that reorder or break a line of text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that a terminal shows rather than obeys."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    print("\n".join(map(printable, completed(message).split("\n"))), file=sys.stderr)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def input_noun(kind: str) -> str:
    """What a dataset of that kind is made of."""
    return "passage" if kind == "text" else "image"


def byte_size(size: float) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. A terminal gets a bar, and a log gets a line now and then."""
    from threading import Lock

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    started = logged = time.monotonic()
    done = 0
    counting = Lock()

    def advance(amount: int) -> None:
        nonlocal done, logged
        with counting:
            done += amount
            now = time.monotonic()
            rate = max(done, 1) / max(now - started, 1e-6)
            left = timedelta(seconds=round(max(total - done, 0) / rate))
            status = f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left"
            bar.update(task, completed=done, status=status)
            if not live and (done >= total or now - logged > SECONDS_BETWEEN_LOG_LINES):
                logged = now
                say(f"{description}: {status}")

    with Progress(*columns, console=console, disable=not live, refresh_per_second=4) as bar:
        task = bar.add_task(printable(description), total=total, status="")
        yield advance

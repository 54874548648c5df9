"""The commands that messages suggest. Each must run as shown, on the index that the message is about."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from actdb.errors import UserError

SUGGESTED = re.compile(r"`(actdb (?!layers\b|demo\b)[^`]*)`")

advised: ContextVar[Path | None] = ContextVar("advised", default=None)


def command(*words: object) -> str:
    """A command for a message, with its words quoted for a shell."""
    return f"`{shlex.join(['actdb', *map(str, words)])}`"


def default_index() -> Path:
    return Path(os.environ.get("ACTDB_DB") or "actdb.duckdb").expanduser().resolve()


def naming_index(message: str, db: str) -> str:
    """The message with --db added to each command in it that takes an index and names none."""

    def named(found: re.Match[str]) -> str:
        return found[0] if " --db " in found[1] else f"`{found[1]} --db {shlex.quote(db)}`"

    return SUGGESTED.sub(named, message)


def completed(message: str) -> str:
    """The message for someone in this folder, who needs no --db for the default index."""
    path = advised.get()
    if path is None or "`actdb " not in message or path == default_index():
        return message
    return naming_index(message, str(path))


@contextmanager
def advising(path: Path) -> Iterator[None]:
    """Inside this, errors and notes are about the index at `path`."""
    before = advised.get()
    advised.set(path)
    try:
        yield
    except UserError as error:
        error.args = (completed(str(error)),)
        raise
    finally:
        advised.set(before)

"""Processes that read the index for the server, and are killed when they pass a limit of time or memory."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any

import psutil

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.sandbox import confined
from actdb.messages import byte_size

LOOK_SECONDS = 0.01
START_SECONDS = 60
OPEN_SECONDS = 4
ABANDONED_SECONDS = 1  # Sooner than this, finishing a page that nobody waits for is cheaper than a new worker.
IDLE_BYTES = 600_000_000
DUCKDB_SHARE = 0.7  # Of the memory limit, so that most queries end with DuckDB's own error and the worker lives.

Job = Callable[[Connection], Any]


class Busy(UserError):
    """Nothing is wrong with the request, and it is worth trying again soon."""


class Stopped(UserError):
    """The worker was killed, or died."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_bytes: int


def work(pipe: Pipe, path: Path, memory_bytes: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle.
    threading.Thread(target=leave_with_parent, daemon=True).start()
    import actdb.explorer.pages.everything  # noqa: F401  Now, so that the first page does not wait for it.

    with suppress(EOFError, ConnectionError):
        pipe.send(("ready", None))
        while True:
            pipe.send(outcome(pipe.recv(), pipe, path, memory_bytes))


def outcome(job: Job, pipe: Pipe, path: Path, memory_bytes: int) -> tuple[str, Any]:
    """Each job has a connection of its own, so nothing that it makes or locks outlives it."""
    try:
        with confined(path, int(memory_bytes * DUCKDB_SHARE)) as connection:
            pipe.send(("opened", None))
            return "done", job(connection)
    except UserError as error:
        failure: Exception = UserError(str(error))
    except Exception:
        failure = RuntimeError(traceback.format_exc())
    gc.collect()  # A traceback may hold a cursor, and with it the file.
    return "failed", failure


def leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class Worker:
    def __init__(self, path: Path, limits: Limits) -> None:
        context = multiprocessing.get_context("spawn")
        self.path, self.limits, self.is_ready = path, limits, False
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=work, args=(theirs, path, limits.memory_bytes), daemon=True)
        self.process.start()
        theirs.close()
        self.watched = psutil.Process(self.process.pid)

    def run(self, job: Job, abandoned: Callable[[], bool]) -> Any:
        try:
            if not self.is_ready:
                self.receive(START_SECONDS, Stopped("The explorer's worker did not start."), lambda: False)
                self.is_ready = True
            self.pipe.send(job)
            held = Busy(f"Another program has {self.path.name} open for writing, as an ingest does while it publishes.")
            kind, value = self.receive(OPEN_SECONDS, held, abandoned)
            if kind == "opened":
                late = Stopped(f"Stopped at the limit of {self.limits.seconds:g} s. {advice('--seconds')}")
                kind, value = self.receive(self.limits.seconds, late, abandoned)
        except EOFError, OSError, psutil.Error:
            self.kill()
            raise Stopped("The process that ran this query ended before it answered.") from None
        except BaseException:
            self.kill()
            raise
        if kind == "failed":
            raise value
        return value

    def receive(self, seconds: float, late: UserError, abandoned: Callable[[], bool]) -> tuple[str, Any]:
        started = time.monotonic()
        while not self.pipe.poll(LOOK_SECONDS):
            waited = time.monotonic() - started
            if self.watched.memory_info().rss > self.limits.memory_bytes:
                raise Stopped(
                    f"Stopped at the memory limit of {byte_size(self.limits.memory_bytes)}. {advice('--memory')}"
                )
            if waited > seconds:
                raise late
            if waited > ABANDONED_SECONDS and abandoned():
                raise Stopped("Stopped, as the page was left.")
        message: tuple[str, Any] = self.pipe.recv()
        return message

    def is_fit(self) -> bool:
        """Memory that an earlier query left behind would count against the next."""
        try:
            room = min(IDLE_BYTES, self.limits.memory_bytes / 2)
            return self.process.is_alive() and self.watched.memory_info().rss < room
        except psutil.Error:
            return False

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def advice(option: str) -> str:
    return f"Ask for less, run it with `actdb query SQL`, or start the explorer with a higher {option}."


class Workers:
    """The worker used last is used next, so the others start only when requests overlap."""

    def __init__(self, path: Path, limits: Limits, count: int, patience: float) -> None:
        self.path, self.limits, self.patience = path, limits, patience
        self.idle: LifoQueue[Worker | None] = LifoQueue()
        for worker in [*[None] * (count - 1), Worker(path, limits)]:
            self.idle.put(worker)

    def run(self, job: Job, abandoned: Callable[[], bool]) -> Any:
        with self.borrowed() as worker:
            return worker.run(job, abandoned)

    @contextmanager
    def borrowed(self) -> Iterator[Worker]:
        try:
            worker = self.idle.get(timeout=self.patience)
        except Empty:
            raise Busy("Other queries are still running.") from None
        try:
            worker = self.fit(worker)
            try:
                yield worker
            finally:
                worker = self.fit(worker)
        finally:
            self.idle.put(worker)

    def fit(self, worker: Worker | None) -> Worker:
        if worker and worker.is_fit():
            return worker
        if worker:
            worker.kill()
        return Worker(self.path, self.limits)

"""Running a job's shards on Dask distributed, which does all the scheduling and redoes a lost worker's shard."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from socket import gethostname
from threading import Lock
from typing import Any
from uuid import uuid4

from actdb.errors import UserError, require_extra
from actdb.ingest import devices
from actdb.ingest.runner import Executor, Job, Shards, Tables, Work, run_here
from actdb.messages import counted, progress, say
from actdb.version import VERSION

CONNECT_SECONDS = 15
STALL_SECONDS = 60
SHARDS_PER_WORKER = 2  # One running and one waiting, so that no worker idles and few results wait in memory.

# On a worker: the current job's loaded model. One shard runs at a time, since a shard uses all of a worker's cores.
loaded: dict[str, Work] = {}
working = Lock()


def executor(address: str | None, must_see: Path) -> Executor:
    """Without an address, this machine. `must_see` is a file that every worker needs to find under the same path."""
    if address is None:
        return run_here
    require_extra("cluster", "distributed")

    def execute(job: Job, shards: Shards) -> Iterator[tuple[list[str], Tables]]:
        from distributed import KilledWorker

        job_id = uuid4().hex
        with connect(address) as client:
            check_workers(client, must_see)
            start = client.submit(identity, job.start, pure=False)  # A task, so that Dask can remake it.
            running: dict[Any, list[str]] = {}
            with progress(job.description, len(shards.items), job.unit) as advance:
                while running or shards.taken < len(shards.items):
                    room = SHARDS_PER_WORKER * max(1, len(client.nthreads()))
                    while len(running) < room and (shard := shards.take()):
                        future = client.submit(run_shard, job_id, start, must_see, job.load(shard), pure=False)
                        running[future] = shard
                    future = next_finished(client, list(running))
                    shard = running.pop(future)
                    try:
                        tables, seconds = future.result()
                    except KilledWorker:
                        raise UserError("Several workers died on one shard. Give them more memory.") from None
                    except CancelledError:
                        raise UserError(f"Lost the Dask scheduler at {address}.") from None
                    shards.took(len(shard), seconds, tables)
                    advance(len(shard))
                    yield shard, tables
            client.run(unload, job_id, on_error="ignore")

    return execute


def next_finished(client: Any, futures: list[Any]) -> Any:
    """Dask waits for ever on workers that have paused or gone, so this says when none is working."""
    looked, told = time.monotonic(), None
    while not (finished := [future for future in futures if future.done()]):
        time.sleep(0.02)
        if time.monotonic() - looked > STALL_SECONDS:
            looked, reason = time.monotonic(), why_stalled(client)
            if reason and reason != told:
                say(f"The cluster has stalled: {reason} Finished work is kept if you stop.")
            told = reason
    return finished[0]


def why_stalled(client: Any) -> str | None:
    states = [worker["status"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()]
    if not states:
        return "it has no worker. The work goes on when one joins."
    if "paused" in states:
        return (
            f"Dask has paused {states.count('paused')} of its {counted(len(states), 'worker')} for using too much "
            "memory. Start them with a higher --memory-limit, or with --memory-limit 0."
        )
    return None


def connect(address: str) -> Any:
    from distributed import Client

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs a lost scheduler as tracebacks.
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise UserError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from None
    if not client.nthreads():
        say(f"Waiting for a worker to join {address}.")
        client.wait_for_workers(1)
    return client


def check_workers(client: Any, must_see: Path) -> None:
    # A lambda travels whole, so it also runs on a worker that has no actdb.
    versions = client.run(lambda: __import__("actdb").__version__, on_error="return")
    for worker, version in versions.items():
        if version != VERSION:
            raise UserError(f"The worker {worker} needs actdb {VERSION} with the cluster extra, but has: {version}")
    client.run(require_visible, must_see)


def require_visible(path: Path) -> None:
    if not path.exists():
        raise UserError(f"A worker on {gethostname()} cannot see {path}. Workers need its files under the same path.")


def identity(start: Callable[[], Work]) -> Callable[[], Work]:
    return start


def place_among_neighbours() -> int:
    """This worker's place among those on its machine, by which they share out the GPUs."""
    from distributed import get_client, get_worker

    own, workers = get_worker().address, get_client().scheduler_info(n_workers=-1)["workers"]
    return sorted(address for address in workers if workers[address]["host"] == workers[own]["host"]).index(own)


def run_shard(job_id: str, start: Callable[[], Work], must_see: Path, shard: Any) -> tuple[Tables, float]:
    with working:
        if job_id not in loaded:
            require_visible(must_see)  # It may have joined after the start.
            loaded.clear()
            devices.place_on_machine = place_among_neighbours()
            loaded[job_id] = start()
        started = time.monotonic()
        return loaded[job_id](shard, lambda done: None), time.monotonic() - started


def unload(job_id: str) -> None:
    loaded.pop(job_id, None)

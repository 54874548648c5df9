"""Running a job shard by shard. Running it again resumes it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from actdb.ingest.parts import Part, Parts
from actdb.messages import progress, say

SHARD_SECONDS = 15  # What a kill can cost, give or take a change of pace.
SHARD_BYTES = 64_000_000  # A shard is held whole, and several times over while it is written.

Advance = Callable[[int], None]
Tables = Mapping[str, bytes]
Work = Callable[[Any, Advance], Tables]


@dataclass(frozen=True)
class Job:
    """Items of work, named by strings that change whenever their input does.

    `start` loads what the work needs, and is called only if some is left. The function that it returns turns a shard
    of items into Parquet tables, counting finished items as it goes. `load` gives it what the items stand for, where a
    cluster's worker could not find that by itself.
    """

    description: str
    unit: str
    items: Sequence[str]
    start: Callable[[], Work]
    first_shard: int
    largest_shard: int
    load: Callable[[list[str]], Any] = list


class Shards:
    """Cuts the items into shards that should take at most SHARD_SECONDS and give at most SHARD_BYTES."""

    def __init__(self, job: Job, items: list[str]) -> None:
        self.job, self.items, self.size, self.taken = job, items, min(job.first_shard, job.largest_shard), 0

    def take(self) -> list[str]:
        shard = self.items[self.taken : self.taken + self.size]
        self.taken += len(shard)
        return shard

    def took(self, items: int, seconds: float, tables: Tables) -> None:
        on_pace = int(items * SHARD_SECONDS / max(seconds, 1e-3))
        fitting = items * SHARD_BYTES // max(1, sum(map(len, tables.values())))
        self.size = max(1, min(on_pace, fitting, 4 * self.size, self.job.largest_shard))


Executor = Callable[[Job, Shards], Iterator[tuple[list[str], Tables]]]


def run_here(job: Job, shards: Shards) -> Iterator[tuple[list[str], Tables]]:
    work = job.start()
    with progress(job.description, len(shards.items), job.unit) as advance:
        while shard := shards.take():
            started = time.monotonic()
            tables = work(job.load(shard), advance)
            shards.took(len(shard), time.monotonic() - started, tables)
            yield shard, tables


def run(job: Job, parts: Parts, executor: Executor = run_here) -> list[Part]:
    """Parts that cover every item once, in order of their first items."""
    finished = parts.finished(job.items)
    done = {item for part in finished for item in part.items}
    if done:
        say(f"{job.description}: resuming, with {len(done):,} of {len(job.items):,} {job.unit} already done.")
    if left := [item for item in job.items if item not in done]:
        finished += [parts.save(shard, tables) for shard, tables in executor(job, Shards(job, left))]
    order = {item: place for place, item in enumerate(job.items)}
    return sorted(finished, key=lambda part: order[part.items[0]])

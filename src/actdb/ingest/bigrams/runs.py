"""`actdb ingest bigrams`: what is left to do, doing it part by part, and publishing it."""

import gc
import json
import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from actdb.advice import command
from actdb.errors import UserError
from actdb.index.connection import FORMAT_VERSION, index_path
from actdb.index.lock import exclusive
from actdb.index.publish.bigrams import Holdings, holdings, publish_run
from actdb.index.writing import writing
from actdb.ingest import runner
from actdb.ingest.bigrams.checkpoint import find_checkpoint, is_stored
from actdb.ingest.bigrams.settings import BigramSettings, check_range, checked_name, default_run_name
from actdb.ingest.bigrams.tables import files_by_table
from actdb.ingest.cluster import executor
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.parts import Parts
from actdb.messages import counted, say

if TYPE_CHECKING:
    from actdb.ingest.bigrams.run_work import RunWork

# First tokens are always batched in the same blocks, so a resumed run rounds exactly as an unbroken one does.
BLOCK = 1024
BLOCKS_IN_A_PART = 8


def ingest_bigrams(
    settings: BigramSettings | None = None,
    *,
    confirm: bool = True,
    run: str | None = None,
    device: str = "auto",
    cluster: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> str:
    """Do what `actdb ingest bigrams` does, and return the run's name."""
    path = index_path(db)
    with exclusive(path):
        wanted = (settings or BigramSettings()).completed()
        checkpoint = find_checkpoint(wanted["model"])
        if wanted["vocab"] is not None:
            check_range("--vocab", wanted["vocab"], 2, checkpoint.vocab_size, checkpoint.name)
        if wanted["vocab"] == checkpoint.vocab_size:
            wanted["vocab"] = None
        name = default_run_name(wanted) if run is None else checked_name(run, "--run")
        held = holdings(path)
        items = items_to_do(checkpoint, wanted, held)
        parts = Parts(path, f"run {name}", [wanted, confirm, checkpoint.weights_sha256, BLOCK, FORMAT_VERSION])
        if is_done(name, wanted, confirm, held):
            parts.discard_own()
            say(f"Run {name} is already in {path.name}.")
            return name

        load = partial(load_work, checkpoint, wanted, confirm, device)
        start = cache(load)
        description = "Filtering and running the model" if confirm else "Filtering"
        job = runner.Job(description, "steps", items, load if cluster else start, 1, BLOCKS_IN_A_PART)
        files = files_by_table(runner.run(job, parts, executor(cluster, checkpoint.folder)))
        if confirm:
            say("Completing names.")
            files |= files_by_table([parts.save(["names"], start().names(files))])
        # Publishing needs the model's memory.
        start.cache_clear()
        gc.collect()
        with writing(path, create=True) as connection:
            candidates, expected = publish_run(connection, name, wanted, files)
        parts.discard()
    also = f" and {counted(expected, 'pair')} that the whole model expects" if confirm else ""
    say(f"Run {name} is in {path.name}, with {counted(candidates, 'candidate pair')}{also}.")
    return name


def load_work(checkpoint: Checkpoint, settings: dict[str, Any], confirm: bool, device: str) -> RunWork:
    say(f"Loading {checkpoint.name}.")
    from actdb.ingest.bigrams.run_work import RunWork

    return RunWork(checkpoint, settings, confirm, device, BLOCK)


def is_done(name: str, wanted: dict[str, Any], confirm: bool, held: Holdings) -> bool:
    """Other settings under the same name are refused. A run that lacks what is wanted is made again."""
    for run in held.runs:
        if run["name"] == name:
            had = json.loads(run["settings"])
            if changes := [f"{key} {had[key] or 'unset'}" for key in wanted if had[key] != wanted[key]]:
                raise UserError(
                    f"Run {name} was made with other settings ({', '.join(changes)}). "
                    f"Name this one with --run, or remove that one with {command('drop', 'run', name)}."
                )
            return run["expected_pairs"] is not None or not confirm
    return False


def items_to_do(checkpoint: Checkpoint, wanted: dict[str, Any], held: Holdings) -> list[str]:
    """Each block of first tokens, by its first id, and whichever of the shared tables the index lacks."""
    circuits = [circuit for circuit in held.circuits if circuit["model"] == checkpoint.name]
    lacking = {
        "model": not is_stored(checkpoint, held.models),
        "weights": not circuits,
        "circuit": not any(all(c[key] == wanted[key] for key in ("head", "self_head", "position")) for c in circuits),
    }
    blocks = range(0, wanted["vocab"] or checkpoint.vocab_size, BLOCK)
    return [*(item for item, is_lacking in lacking.items() if is_lacking), *map(str, blocks), "run"]

"""Finished work, kept as Parquet beside the index until it is published."""

import hashlib
import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from actdb.files import file_sha256, fingerprint, replacing
from actdb.index.connection import parts_folder
from actdb.version import VERSION


@dataclass(frozen=True)
class Part:
    """The tables that one shard gave, and the items of work that it covers."""

    items: tuple[str, ...]
    files: dict[str, Path]


class Parts:
    """The parts of one job, such as a scan, under one set of settings. Use it inside `exclusive`."""

    def __init__(self, index: Path, job: str, settings: Any) -> None:
        self.job_folder = parts_folder(index) / fingerprint(job)
        self.folder = self.job_folder / fingerprint([VERSION, settings])

    def save(self, items: list[str], tables: Mapping[str, bytes]) -> Part:
        """The manifest is written last and holds the files' hashes, so a part is whole or is not believed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        name = fingerprint(items)
        files = {table: self.folder / f"{name}.{number}.parquet" for number, table in enumerate(tables)}
        for table, path in files.items():
            path.write_bytes(tables[table])
        hashes = {table: [path.name, hashlib.sha256(tables[table]).hexdigest()] for table, path in files.items()}
        with replacing(self.folder / f"{name}.json") as draft:
            draft.write_text(json.dumps({"items": items, "files": hashes}))
        return Part(tuple(items), files)

    def finished(self, wanted: Collection[str]) -> list[Part]:
        """The whole parts that hold only wanted items, no item twice."""
        remaining = set(wanted)
        parts = []
        for path in sorted(self.folder.glob("[!.]*.json")):
            with suppress(OSError, ValueError, KeyError):  # Torn, so its items are done again.
                manifest = json.loads(path.read_bytes())
                files = manifest["files"]
                if remaining.issuperset(manifest["items"]) and all(
                    file_sha256(self.folder / name) == sha256 for name, sha256 in files.values()
                ):
                    remaining.difference_update(manifest["items"])
                    parts.append(Part(tuple(manifest["items"]), {t: self.folder / files[t][0] for t in files}))
        return parts

    def discard(self) -> None:
        """Once the job is published, no part of it is of use, whatever its settings."""
        shutil.rmtree(self.job_folder, ignore_errors=True)

    def discard_own(self) -> None:
        """For a job found already published: a kill may have come between that and discarding its parts."""
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):  # Work under other settings may be waiting.
            self.job_folder.rmdir()


def parquet(table: pa.Table, row_group_size: int | None = None) -> bytes:
    """Plain and uncompressed, as a part is read once and soon deleted."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size, compression="none", use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())

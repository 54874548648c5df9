"""Putting labels that have been read into the index."""

from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.publish.labels import (
    Picture,
    current_pictures,
    current_sources,
    images_stamp,
    names_of,
    retire_source,
    source_name,
    spellings,
)
from actdb.index.rows import insert_row, insert_table, new_ids
from actdb.ingest.labels.frames import Frame, find_frame
from actdb.ingest.labels.masks import pixel_count
from actdb.ingest.labels.records import Entry, Spool
from actdb.ingest.labels.sources import SLOW_BYTES, Labels
from actdb.ingest.labels.subfolders import SUBFOLDERS
from actdb.messages import counted, progress

BATCH_NUMBERS = 2_000_000
KEYS = {"label_source_id": pa.int32(), "input_key": pa.int32()}
BOX = dict.fromkeys(("x", "y", "width", "height"), pa.float64())
COLUMNS = {
    "categories": {"label_source_id": pa.int32(), "category": pa.string(), "supercategory": pa.string()},
    "checks": KEYS | {"source_id": pa.string(), "categories": pa.list_(pa.string())},
    "labels": KEYS | {"category": pa.string(), "is_located": pa.bool_()},
    "objects": KEYS
    | {"category": pa.string(), **BOX, "is_crowd": pa.bool_(), "mask_pixels": pa.int32(), "mask": pa.list_(pa.int32())},
}
REMARKS = {
    "turned": "Turned the labels of {} upright: the sizes show that they were made without the EXIF rotation.",
    "scaled": "Scaled the labels of {}, which were made at another resolution.",
    "misfit": "Kept the categories but not the boxes of {} of other proportions than the labels say, such as {}.",
    "outside": "A box lies wholly outside the picture in {}, such as {}. Were the labels made at another size?",
}


def publish(connection: Connection, dataset_id: int, labels: Labels, source: str | None) -> str:
    pictures = current_pictures(connection, dataset_id)
    names = [picture.file_name for picture in pictures]
    # Subfolders say what a picture is by where it lies now. A file may know a renamed picture by its former name.
    labels = labels.for_all(names if labels.reading.format == SUBFOLDERS else names_of(pictures))
    reading = labels.reading
    former = {name: reading.entries[name] for name in reading.entries.keys() - names}
    found = ((each, reading.entries.get(each.file_name) or former.get(each.former_name or "")) for each in pictures)
    labelled = {picture: entry for picture, entry in found if entry}
    if not labelled:
        raise UserError(f"None of the pictures that {labels.location} labels could be read, so it labels nothing.")
    before = current_sources(connection, dataset_id)
    name = source or source_name(before, labels.location, labels.sha256)
    retire_source(connection, dataset_id, name)
    renamed = {category: reading.renames.get(category, category) for category in reading.categories}
    spelt = spellings(connection, dataset_id, renamed.values())
    writer = Writer(connection, new_ids(connection), {category: spelt[name] for category, name in renamed.items()})
    provenance = {
        "label_source_id": writer.source_id,
        "dataset_id": dataset_id,
        "name": name,
        "format": reading.format,
        "location": str(labels.location),
        "inputs": list(map(str, reading.inputs)),
        "stamp": labels.stamp,
        "sha256": labels.sha256,
        "images_stamp": images_stamp(connection, dataset_id),
        "loaded_at": datetime.now(UTC).replace(tzinfo=None),
    }
    insert_row(connection, "label_sources", provenance)
    groups = {writer.spelling[category]: group for category, group in reading.categories.items()}
    writer.rows["categories"] = [(writer.source_id, *pair) for pair in groups.items()]
    is_slow = labels.spool.length > SLOW_BYTES
    with progress("Placing objects", len(labelled), "images") if is_slow else nullcontext(lambda _: None) as advance:
        for picture, entry in labelled.items():
            writer.add(picture, entry, labels.spool)
            advance(1)
    writer.flush()

    sources = {loaded["name"] for loaded in before}
    objects = f" and {counted(writer.counts['objects'], 'object')}" if writer.counts["objects"] else ""
    masks = f" ({writer.counts['masks']:,} with masks)" if writer.counts["masks"] else ""
    lines = [
        f"{'Replaced the labels' if name in sources else 'Labels'} from {name} ({reading.format}): "
        f"{counted(len(labelled), 'image')}, {counted(len(groups), 'category', 'categories')}{objects}{masks}.",
        f"Categories: {', '.join(map(repr, list(groups)[:5])) or 'none'}{' and more' * (len(groups) > 5)}.",
        f"Listed there but not in the dataset: {reading.listed - len(labelled):,}. "
        f"In the dataset but not labelled there: {len(pictures) - len(labelled):,}.",
        *reading.notes,
    ]
    for kind, example in writer.examples.items():
        lines.append(REMARKS[kind].format(counted(writer.counts[kind], "picture"), example))
    if fractions := writer.counts["fractions"]:
        lines.append(f"Left out {counted(fractions, 'box', 'boxes')} within the first pixel. COCO's are not fractions.")
    if source is None and name not in sources and labels.location.name in sources:
        lines.append(
            f"Another source is called {labels.location.name}, and both are kept. "
            "To have a file replace a source, name that source with --source."
        )
    return "\n".join(lines)


class Writer:
    """Places each picture's shapes, and inserts the rows a bounded batch at a time."""

    def __init__(self, connection: Connection, source_id: int, spelling: dict[str, str]) -> None:
        self.connection = connection
        self.source_id = source_id
        self.spelling = spelling
        self.rows: dict[str, list[tuple[Any, ...]]] = {table: [] for table in COLUMNS}
        self.waiting = 0
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def add(self, picture: Picture, entry: Entry, spool: Spool) -> None:
        keys = (self.source_id, picture.input_key)
        frame = Frame(picture, (1, 1)) if entry.in_fractions else find_frame(picture, entry.size)
        present = {self.spelling[name] for name in entry.unplaced}
        unlocated = present | {self.spelling[name] for name in entry.partial}
        outside = False
        for shape in spool.shapes(entry):
            category = self.spelling[shape.category]
            present.add(category)
            placed = frame and frame.place(shape)
            if not placed:
                unlocated.add(category)
                continue
            (x, y, width, height), mask = placed
            if 0 < width < 1 and 0 < height < 1 and max(x, y) < 1 and not entry.in_fractions:
                unlocated.add(category)
                self.counts["fractions"] += 1
                continue
            outside |= x > picture.width or y > picture.height or x + width < 0 or y + height < 0
            pixels = None if mask is None else pixel_count(mask)
            self.rows["objects"].append((*keys, category, x, y, width, height, shape.is_crowd, pixels, mask))
            self.counts["objects"] += 1
            self.counts["masks"] += mask is not None
            self.waiting += 100 + (0 if mask is None else len(mask))
        checked = (
            None if entry.checked is None else sorted(present.union(map(self.spelling.__getitem__, entry.checked)))
        )
        self.rows["checks"].append((*keys, entry.source_id, checked))
        self.rows["labels"] += [(*keys, category, category not in unlocated) for category in sorted(present)]
        if entry.offsets and not entry.in_fractions:
            self.remark(picture, entry, frame, outside)
        self.waiting += 100
        if self.waiting > BATCH_NUMBERS:
            self.flush()

    def remark(self, picture: Picture, entry: Entry, frame: Frame | None, outside: bool) -> None:
        found = {"turned": frame and frame.is_stored, "scaled": frame and frame.is_scaled, "misfit": not frame}
        for kind in filter((found | {"outside": outside}).get, REMARKS):
            self.counts[kind] += 1
            stated = f", labelled as {entry.size[0]:g}x{entry.size[1]:g}" if entry.size else ""
            self.examples.setdefault(kind, f"{picture.file_name} ({picture.width}x{picture.height}{stated})")

    def flush(self) -> None:
        for table, rows in self.rows.items():
            if rows:
                batch = pa.table(list(zip(*rows, strict=True)), schema=pa.schema(COLUMNS[table]))
                if table == "objects":
                    first = new_ids(self.connection, len(rows))
                    batch = batch.append_column("object_key", pa.array(np.arange(first, first + len(rows))))
                # DuckDB holds on to what it is given until the commit, so it gets a stream that lets go of its rows.
                stream = pa.RecordBatchReader.from_batches(batch.schema, iter(batch.to_batches()))
                insert_table(self.connection, table, stream)
                rows.clear()
        self.waiting = 0

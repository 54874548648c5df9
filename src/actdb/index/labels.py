"""Reading labels back: the objects to draw on a picture, and what `info` says of each source."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import floor
from typing import TYPE_CHECKING

from actdb.errors import UserError, nearest
from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.places import key_list
from actdb.messages import counted

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class Object:
    """An annotation, in the upright original's pixels."""

    category: str
    x: float
    y: float
    width: float
    height: float
    is_crowd: bool
    image_height: int
    edges: Sequence[int] | None = field(repr=False)

    def covers(self, x: float, y: float) -> bool:
        """Whether the pixel that holds this point is in the mask or, failing one, has its centre in the box."""
        column, row = floor(x), floor(y)
        if self.edges:
            return 0 <= row < self.image_height and bisect_right(self.edges, column * self.image_height + row) % 2 == 1
        return self.x <= column + 0.5 < self.x + self.width and self.y <= row + 0.5 < self.y + self.height

    def runs(self) -> list[tuple[int, int, int]]:
        """The mask as upright lines one pixel wide: the x, top and length of each."""
        pairs = zip(self.edges[::2], self.edges[1::2], strict=True) if self.edges else ()
        return [(*divmod(start, self.image_height), stop - start) for start, stop in pairs]

    def mask_box(self) -> tuple[int, int, int, int] | None:
        """The left, top, right and bottom of the pixels that `mask()` covers, or None if there is only a box."""
        runs = self.runs()
        if not runs:
            return None
        return runs[0][0], min(y for _, y, _ in runs), runs[-1][0] + 1, max(y + length for _, y, length in runs)

    def mask(self) -> Image.Image | None:
        """Mode "L", 255 on the object. It covers `mask_box()` and not the whole original, which may be huge."""
        from PIL import Image

        box = self.mask_box()
        if box is None:
            return None
        left, top, right, bottom = box
        columns = bytearray((right - left) * (bottom - top))
        for x, y, length in self.runs():
            first = (x - left) * (bottom - top) + y - top
            columns[first : first + length] = b"\xff" * length
        return Image.frombytes("L", (bottom - top, right - left), columns).transpose(Image.Transpose.TRANSPOSE)


def have_objects(connection: Connection, input_keys: Collection[int]) -> bool:
    """Whether any of the images has one. No mask is read."""
    some = f"SELECT EXISTS (FROM {STORE}.objects WHERE input_key IN ({key_list(input_keys)}))"
    return bool(input_keys and scalar(connection, some))


def objects_in(connection: Connection, input_keys: Iterable[int]) -> dict[int, list[Object]]:
    """Every image asked for has a list. A box gives way to another source's masks of the same category."""
    found: dict[int, list[Object]] = {int(key): [] for key in input_keys}
    if not found:
        return found
    rows = connection.execute(
        f"""
        SELECT o.input_key, o.category, o.x, o.y, o.width, o.height, o.is_crowd, i.height, o.mask
        FROM {STORE}.best_objects o JOIN {STORE}.image_details i USING (input_key)
        WHERE o.input_key IN ({key_list(found)})
        ORDER BY o.object_key
        """
    )
    for input_key, *values in rows.fetchall():
        found[input_key].append(Object(*values))
    return found


def describe_labels(connection: Connection, dataset_id: int, noun: str = "image") -> list[str]:
    """A line for each of a dataset's label sources."""
    lines = []
    sources = f"FROM {STORE}.label_source_details WHERE dataset_id = {dataset_id:d} ORDER BY label_source_id"
    for source in records(connection, sources):
        facts = [counted(source["images"], noun), counted(source["categories"], "category", "categories")]
        if source["objects"]:
            facts.append(f"{counted(source['objects'], 'object')} ({source['masks']:,} with masks)")
        if source["spans"]:
            facts.append(counted(source["spans"], "span"))
        line = f"{source['name']}: {', '.join(facts)}"
        if source["location"]:
            line += f"; {source['format']}, read {source['loaded_at']:%Y-%m-%d} from {source['location']}"
        lines.append(line if source["is_current"] else f"{line}; kept for pictures that have since changed")
    return lines


def drop_label_source(connection: Connection, dataset_id: int, name: str) -> None:
    """Remove all that a source said, of changed pictures too. Call `rebuild_summaries` afterwards."""
    sources = connection.execute(
        f"SELECT label_source_id, name FROM {STORE}.label_sources WHERE dataset_id = ?", [dataset_id]
    ).fetchall()
    chosen = [source_id for source_id, source_name in sources if source_name == name]
    if not chosen:
        hint = f"Nearest: {nearest(name, (name for _, name in sources))}." if sources else "It has none."
        raise UserError(f"This dataset has no label source {name!r}. {hint}")
    forget_region_cells(connection, dataset_id)
    delete_sources(connection, chosen)


def delete_sources(connection: Connection, source_ids: list[int]) -> None:
    for table in ("objects", "spans", "labels", "document_labels", "checks", "categories", "label_sources"):
        connection.execute(f"DELETE FROM {STORE}.{table} WHERE list_contains(?, label_source_id)", [source_ids])


def forget_region_cells(connection: Connection, dataset_id: int) -> None:
    """That summary is only ever added to, so it starts afresh when a dataset's objects change."""
    connection.execute(
        f"""DELETE FROM {STORE}.region_cells
        WHERE layer_id IN (SELECT layer_id FROM {STORE}.layer_details WHERE dataset_id = ?)""",
        [dataset_id],
    )

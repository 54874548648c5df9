"""Storing what a label source says, in place of what it said before."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actdb.errors import UserError, nearest
from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.labels import delete_sources, forget_region_cells


@dataclass(frozen=True, slots=True)
class Picture:
    input_key: int
    file_name: str
    width: int
    height: int
    orientation: int
    former_name: str | None = None


def choose_dataset(connection: Connection, name: str | None) -> dict[str, Any]:
    """The dataset named, or else the only one that is no probe."""
    datasets = {row["name"]: row for row in records(connection, f"FROM {STORE}.datasets ORDER BY name")}
    if not datasets:
        raise UserError("This index has no pictures to label. Add them with `actdb ingest images DIR --labels PATH`.")
    if name is not None:
        if name not in datasets:
            raise UserError(f"Unknown dataset {name!r}. Nearest: {nearest(name, datasets)}.")
        return datasets[name]
    ordinary = [dataset for dataset in datasets.values() if not dataset["is_probe"]]
    if len(ordinary) != 1:
        raise UserError(f"Say which dataset the labels are for, with --dataset: {', '.join(datasets)}.")
    return ordinary[0]


def current_pictures(connection: Connection, dataset_id: int) -> list[Picture]:
    rows = connection.execute(
        f"""SELECT input_key, file_name, width, height, orientation, former_name FROM {STORE}.image_details
        WHERE dataset_id = {dataset_id:d} AND is_current ORDER BY input_key"""
    )
    return [Picture(*row) for row in rows.fetchall()]


def names_of(pictures: list[Picture]) -> list[str]:
    """The names by which a label file may know the pictures."""
    former = (picture.former_name for picture in pictures if picture.former_name)
    return list(dict.fromkeys([*(picture.file_name for picture in pictures), *former]))


def images_stamp(connection: Connection, dataset_id: int) -> str:
    stamp: str = scalar(
        connection,
        f"""SELECT md5(coalesce(string_agg(input_key || ' ' || file_name, '/' ORDER BY input_key), ''))
        FROM {STORE}.image_details WHERE dataset_id = {dataset_id:d} AND is_current""",
    )
    return stamp


def current_sources(connection: Connection, dataset_id: int) -> list[dict[str, Any]]:
    return records(connection, f"FROM {STORE}.label_sources WHERE dataset_id = {dataset_id:d} AND is_current")


def source_name(sources: list[dict[str, Any]], location: Path, sha256: str) -> str:
    """The name of the source that this file was before, even if it has moved, or else a name that none has."""
    for source in sources:
        if source["location"] == str(location):
            return str(source["name"])
    for source in sources:
        if source["sha256"] == sha256:
            return str(source["name"])
    taken = {source["name"] for source in sources}
    endings = [Path(*location.parts[-count:]).as_posix() for count in range(1, len(location.parts) + 1)]
    return next((name for name in endings if name not in taken), f"{location} {sha256[:8]}")


def retire_source(connection: Connection, dataset_id: int, name: str) -> None:
    """Remove what a source said of current images. Pictures that have since changed keep what it said of them."""
    named = f"SELECT label_source_id FROM {STORE}.label_sources WHERE dataset_id = $dataset AND name = $name"
    values = {"dataset": dataset_id, "name": name}
    forget_region_cells(connection, dataset_id)
    for table in ("objects", "labels", "checks"):
        connection.execute(
            f"""DELETE FROM {STORE}.{table}
            WHERE label_source_id IN ({named})
                AND input_key IN (SELECT input_key FROM {STORE}.inputs WHERE is_current)""",
            values,
        )
    connection.execute(
        f"UPDATE {STORE}.label_sources SET is_current = false WHERE label_source_id IN ({named})", values
    )
    empty = connection.execute(f"{named} EXCEPT SELECT label_source_id FROM {STORE}.checks", values).fetchall()
    delete_sources(connection, [source_id for (source_id,) in empty])


def spellings(connection: Connection, dataset_id: int, names: Iterable[str]) -> dict[str, str]:
    """Each name as the dataset already spells it, or as it first comes here. Letter case is judged as queries do."""
    rows = connection.execute(
        f"""
        WITH given AS (SELECT unnest($names::VARCHAR[]) AS name, generate_subscripts($names::VARCHAR[], 1) AS place),
        known AS (
            SELECT c.category AS name, 0 AS place
            FROM {STORE}.categories c JOIN {STORE}.label_sources s USING (label_source_id) WHERE s.dataset_id = $dataset
        )
        SELECT given.name, arg_min(spelt.name, spelt.place)
        FROM given JOIN (FROM known UNION ALL FROM given) spelt ON lower(spelt.name) = lower(given.name)
        GROUP BY given.name
        """,
        {"names": list(names), "dataset": dataset_id},
    )
    return dict(rows.fetchall())

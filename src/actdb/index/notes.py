"""The user's notes on units. A note belongs to a model, so it shows in every scan made with that model."""

import os
from typing import Any

from actdb.errors import UserError
from actdb.index.connection import STORE, Connection, index_path, scalar
from actdb.index.reading import reading
from actdb.index.resolver import find_model_unit, find_scan, unit_parts
from actdb.index.rows import insert_row
from actdb.index.writing import writing

MAX_CHARACTERS = 2_000
THE_UNIT = "model_fingerprint = $model_fingerprint AND layer = $layer AND channel = $channel"
# Only where no note on a model that is still scanned could be meant.
REMOVE_STRANDED = f"""
DELETE FROM {STORE}.notes WHERE rowid IN (
    SELECT min(n.rowid) FROM {STORE}.notes n JOIN {STORE}.spellings p USING (model_fingerprint, layer)
    LEFT JOIN {STORE}.scans s USING (model_fingerprint)
    WHERE p.spelling = lower($1) AND n.channel = $2 + coalesce(p.first_channel, 0) HAVING count(s.name) = 0
) RETURNING note
"""

Db = str | os.PathLike[str] | None


def set_note(unit: str, text: str, *, scan: str | None = None, unscanned: bool = False, db: Db = None) -> str | None:
    """Put a note on a unit, and return the one that it replaces, if any.

    `unscanned` takes on trust a layer that the index knows nothing of. InceptionV1's are all known.
    """
    text = " ".join(text.split())
    if not text:
        raise UserError("The note is empty. To take one away, use --remove.")
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"A note has at most {MAX_CHARACTERS:,} characters, and this has {len(text):,}.")
    with writing(index_path(db)) as connection:
        found = noted_unit(connection, unit, scan, unscanned)
        before: str | None = scalar(connection, f"DELETE FROM {STORE}.notes WHERE {THE_UNIT} RETURNING note", found)
        insert_row(connection, "notes", found | {"note": text})
    return before


def remove_note(unit: str, *, scan: str | None = None, db: Db = None) -> str:
    """Take a unit's note away, and return it. A note outlives its model's scans, and can still be removed."""
    with writing(index_path(db)) as connection:
        before: str | None = None if scan else scalar(connection, REMOVE_STRANDED, unit_parts(connection, unit))
        if before is None:
            found = noted_unit(connection, unit, scan)
            before = scalar(connection, f"DELETE FROM {STORE}.notes WHERE {THE_UNIT} RETURNING note", found)
        if before is None:
            raise UserError(f"{unit} has no note. `actdb note` lists those there are.")
    return before


def get_note(unit: str, *, scan: str | None = None, db: Db = None) -> str | None:
    with reading(index_path(db)) as connection:
        found = noted_unit(connection, unit, scan)
        note: str | None = scalar(connection, f"SELECT note FROM {STORE}.notes WHERE {THE_UNIT}", found)
    return note


def all_notes(connection: Connection, scan: str | None) -> list[tuple[str, str, str]]:
    """Each note's unit, text and scans."""
    model = None if scan is None else find_scan(connection, scan)["model_fingerprint"]
    return connection.execute(
        f"""SELECT n.layer || ':' || n.channel, n.note, coalesce(string_agg(s.name, ', ' ORDER BY s.name), '(dropped)')
        FROM {STORE}.notes n LEFT JOIN {STORE}.scans s USING (model_fingerprint)
        WHERE coalesce(model_fingerprint = ?, true)
        GROUP BY model_fingerprint, n.layer, n.channel, n.note ORDER BY 3, n.layer, n.channel""",
        [model],
    ).fetchall()


def noted_unit(connection: Connection, unit: str, scan: str | None, unscanned: bool = False) -> dict[str, Any]:
    """The unit as the table of notes names it."""
    found = find_model_unit(connection, unit, scan, unscanned)
    return {"model_fingerprint": found.model_fingerprint, "layer": found.layer, "channel": found.channel}

"""The user's notes on units. A note belongs to a model, so it shows in every scan made with that model."""

import os
import re
from typing import Any

from actdb.errors import UserError, nearest
from actdb.inception_layers import inception_channels
from actdb.index.connection import STORE, Connection, index_path, records, scalar
from actdb.index.reading import reading
from actdb.index.rows import insert_row
from actdb.index.writing import writing

MAX_CHARACTERS = 2_000
THE_UNIT = "model_fingerprint = $model_fingerprint AND layer = $layer AND channel = $channel"
# Only where no note on a model that is still scanned could be meant.
REMOVE_STRANDED = f"""
DELETE FROM {STORE}.notes WHERE rowid IN (
    SELECT min(n.rowid) FROM {STORE}.notes n LEFT JOIN {STORE}.scans s USING (model_fingerprint)
    WHERE lower(n.layer || ':' || n.channel) IN ($1, 'mixed' || $1) HAVING count(s.name) = 0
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
        found = find_unit(connection, unit, scan, unscanned)
        before: str | None = scalar(connection, f"DELETE FROM {STORE}.notes WHERE {THE_UNIT} RETURNING note", found)
        insert_row(connection, "notes", found | {"note": text})
    return before


def remove_note(unit: str, *, scan: str | None = None, db: Db = None) -> str:
    """Take a unit's note away, and return it. A note outlives its model's scans, and can still be removed."""
    with writing(index_path(db)) as connection:
        before: str | None = None if scan else scalar(connection, REMOVE_STRANDED, ["".join(unit.lower().split())])
        if before is None:
            found = find_unit(connection, unit, scan)
            before = scalar(connection, f"DELETE FROM {STORE}.notes WHERE {THE_UNIT} RETURNING note", found)
        if before is None:
            raise UserError(f"{unit} has no note. `actdb note` lists those there are.")
    return before


def get_note(unit: str, *, scan: str | None = None, db: Db = None) -> str | None:
    with reading(index_path(db)) as connection:
        found = find_unit(connection, unit, scan)
        note: str | None = scalar(connection, f"SELECT note FROM {STORE}.notes WHERE {THE_UNIT}", found)
    return note


def all_notes(connection: Connection, scan: str | None) -> list[tuple[str, str, str]]:
    """Each note's unit, text and scans."""
    model = None if scan is None else candidate_scans(connection, scan)[0]["model_fingerprint"]
    return connection.execute(
        f"""SELECT n.layer || ':' || n.channel, n.note, coalesce(string_agg(s.name, ', ' ORDER BY s.name), '(dropped)')
        FROM {STORE}.notes n LEFT JOIN {STORE}.scans s USING (model_fingerprint)
        WHERE coalesce(model_fingerprint = ?, true)
        GROUP BY model_fingerprint, n.layer, n.channel, n.note ORDER BY 3, n.layer, n.channel""",
        [model],
    ).fetchall()


def find_unit(connection: Connection, unit: str, scan: str | None, unscanned: bool = False) -> dict[str, Any]:
    """The unit as the table of notes names it."""
    match = re.fullmatch(r"\s*(\S.*?)\s*:\s*([0-9]{1,9})\s*", unit)
    if not match:
        raise UserError(f"{unit!r} is not a unit. Write LAYER:CHANNEL, such as mixed4e:55.")
    name, channel = match[1], int(match[2])
    scans = candidate_scans(connection, scan)
    known = {row["name"]: known_layers(connection, row) for row in scans}
    spelled = {
        row["name"]: layer
        for row in scans
        for layer in known[row["name"]]
        if layer.lower() in (name.lower(), f"mixed{name.lower()}")
    }
    fitting = [row for row in scans if row["name"] in spelled]
    if not fitting and unscanned:
        fitting = [row for row in scans if row["is_inception5h"] is None]
    if not fitting:
        may_exist = any(row["is_inception5h"] is None for row in scans)
        choices = {layer for layers in known.values() for layer in layers}
        raise UserError(
            f"Unknown layer {name!r}. Nearest: {nearest(name, choices)}."
            + " If the model has it and it was not scanned, add --unscanned." * may_exist
        )
    meant = the_scan(fitting)
    layer = spelled.get(meant["name"], name)
    channels = known[meant["name"]].get(layer)
    if channels is not None and channel >= channels:
        raise UserError(f"Unknown channel in {unit}. That layer has channels 0 to {channels - 1}.")
    return {"model_fingerprint": meant["model_fingerprint"], "layer": layer, "channel": channel}


def candidate_scans(connection: Connection, scan: str | None) -> list[dict[str, Any]]:
    scans = records(
        connection,
        f"""SELECT s.name, s.model_fingerprint, s.is_inception5h, d.is_probe,
            s.name IN (SELECT name FROM {STORE}.defaults WHERE kind = 'scan') AS is_default
        FROM {STORE}.scans s JOIN {STORE}.datasets d USING (dataset_id) ORDER BY s.name""",
    )
    if not scans:
        raise UserError("This index has no scan of images. Make one with `actdb ingest images FOLDER`.")
    if named := [row for row in scans if scan in (None, row["name"])]:
        return named
    raise UserError(f"Unknown scan {scan!r}. Nearest: {nearest(str(scan), (row['name'] for row in scans))}.")


def the_scan(scans: list[dict[str, Any]]) -> dict[str, Any]:
    """Any of several scans will do if they are of one model."""
    likely = [row for row in scans if row["is_default"]] or [row for row in scans if not row["is_probe"]] or scans
    if len({row["model_fingerprint"] for row in likely}) > 1:
        names = ", ".join(row["name"] for row in likely)
        raise UserError(f"Say which scan: {names}. Pass --scan, or choose one with `actdb default NAME`.")
    return likely[0]


def known_layers(connection: Connection, scan: dict[str, Any]) -> dict[str, int | None]:
    """The layers of a scan's model, with their channels. Of a layer that only has notes, those are not known."""
    rows = connection.execute(
        f"""SELECT layer, max(channels) FROM (
            SELECT model_fingerprint, layer, channels FROM {STORE}.layer_details
            UNION ALL SELECT model_fingerprint, layer, NULL FROM {STORE}.notes
        ) WHERE model_fingerprint = ? GROUP BY layer ORDER BY layer""",
        [scan["model_fingerprint"]],
    ).fetchall()
    return dict(rows) | ({} if scan["is_inception5h"] is None else inception_channels())

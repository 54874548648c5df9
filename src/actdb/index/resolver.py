"""From a user's name for a scan, layer or unit to the thing itself, by the very macros that saved queries use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from actdb.errors import UserError, nearest
from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.scans import scans
from actdb.layer_names import Channels, inception_layers, spellings_of

MOST_UNITS = 64  # In one command.

KNOWN_LAYERS = f"""
SELECT model_fingerprint, layer, max(channels) FROM (
    SELECT model_fingerprint, layer, channels FROM {STORE}.layer_details
    UNION ALL SELECT model_fingerprint, layer, NULL FROM {STORE}.notes
) GROUP BY ALL
"""


@dataclass(frozen=True, order=True)
class Unit:
    """A unit by its layer's own name and numbering. `layer_id` is None if the scan does not hold that layer."""

    scan: str
    layer: str
    channel: int
    model_fingerprint: str
    layer_id: int | None

    def __str__(self) -> str:
        return f"{self.layer}:{self.channel}"


def refresh_spellings(connection: Connection) -> None:
    known = [
        (model, layer, Channels(layer, size)) for model, layer, size in connection.execute(KNOWN_LAYERS).fetchall()
    ]
    inceptions = f"SELECT DISTINCT model_fingerprint FROM {STORE}.scans WHERE is_inception5h IS NOT NULL"
    known += [
        (model, *each) for (model,) in connection.execute(inceptions).fetchall() for each in inception_layers().items()
    ]
    # Later rows win, so that a layer with only notes gets the size that InceptionV1 is known to have.
    meanings = {
        (model, spelling, meant.layer): meant for model, name, meant in known for spelling in spellings_of(name)
    }
    rows = {(model, spelling, *meant) for (model, spelling, _), meant in meanings.items()}
    if rows != set(connection.execute(f"FROM {STORE}.spellings").fetchall()):
        connection.execute(f"DELETE FROM {STORE}.spellings")
        columns = [[row[place] for row in rows] for place in range(5)]
        connection.execute(f"INSERT INTO {STORE}.spellings SELECT {', '.join(['unnest(?)'] * 5)} ORDER BY ALL", columns)


def find_scan(connection: Connection, name: str | None) -> dict[str, Any]:
    """The row of the scan of that name or, given none, of the one meant."""
    found = f"SELECT {STORE}.scans_by_name()[concat($1::VARCHAR)].scan_id FROM range({STORE}.check_scan($1::VARCHAR))"
    scan_id = scalar(connection, found, [name])
    return next(scan for scan in scans(connection) if scan["scan_id"] == scan_id)


def scanned_layers(connection: Connection, name: str, branches: bool = False) -> list[tuple[str, str]]:
    """Each scan that holds a layer so spelt, with the layer's own name. The scan meant comes first."""
    return connection.execute(
        f"""SELECT scan, layer FROM {STORE}.layer_spellings
        WHERE spelling = lower(trim(?)) AND layer_id IS NOT NULL AND (? OR first_channel IS NULL)
        ORDER BY chosen DESC, is_probe, scan_id""",
        [name, branches],
    ).fetchall()


def find_layer(connection: Connection, name: str, scan: str | None) -> dict[str, Any]:
    """A layer that was scanned, as a row of layer_details."""
    found = f"""SELECT l.* FROM range({STORE}.check_layer($1, $2::VARCHAR)), {STORE}.layer_details l
        WHERE l.layer_id = {STORE}.find_layer($1, $2::VARCHAR).layer_id"""
    return records(connection, found, [name, scan])[0]


def find_unit(connection: Connection, unit: str, scan: str | None) -> Unit:
    """A unit that was scanned."""
    [row] = records(
        connection,
        f"""SELECT l.scan, l.layer, {STORE}.channel_of($1, $2::VARCHAR) AS channel, l.model_fingerprint, l.layer_id
        FROM range({STORE}.check_unit($1, $2::VARCHAR)), {STORE}.layer_details l
        WHERE l.layer_id = {STORE}.find_unit($1, $2::VARCHAR).layer_id""",
        [unit, scan],
    )
    return Unit(**row)


def unit_parts(connection: Connection, unit: str) -> tuple[str, int | None]:
    """The layer and the channel as they were typed. The channel is None if the text is no unit."""
    [parts] = connection.execute(f"SELECT trim({STORE}.layer_part($1)), {STORE}.typed_channel($1)", [unit]).fetchall()
    return parts[0], parts[1] if parts[0] else None


def find_model_unit(connection: Connection, unit: str, scan: str | None, on_trust: bool = False) -> Unit:
    """A unit of a scan's model, scanned or not. `on_trust` takes a layer that the index knows nothing of."""
    name, channel = unit_parts(connection, unit)
    if channel is None:
        raise UserError(f"{unit!r} is not a unit. Write LAYER:CHANNEL, such as mixed4e:55.")
    candidates = f"FROM {STORE}.scan_details WHERE coalesce(scan = $scan, true)"
    spelt = f"FROM {STORE}.layer_spellings WHERE coalesce(scan = $scan, true)"
    known = f"{spelt} AND spelling = lower($name)"
    trusted = f"""SELECT *, $name AS layer, NULL AS layer_id, NULL AS channels, NULL AS first_channel
        {candidates} AND is_inception5h IS NULL"""
    values = {"scan": scan, "name": name}
    for source in (known, trusted) if on_trust else (known,):
        if fitting := {row["scan"]: row for row in records(connection, source, values)}:
            meant = scalar(connection, f"SELECT {STORE}.model_meant(s) FROM ({source}) s", values)
            if meant is None:
                raise UserError(scalar(connection, f"SELECT {STORE}.why_no_scan(NULL, ?)", [sorted(fitting)]))
            row = fitting[meant]
            if row["channels"] is not None and channel >= row["channels"]:
                raise UserError(f"Unknown channel in {unit}. That layer has channels 0 to {row['channels'] - 1}.")
            channel += row["first_channel"] or 0
            return Unit(meant, row["layer"], channel, row["model_fingerprint"], row["layer_id"])
    if not (models := records(connection, candidates, {"scan": scan})):
        find_scan(connection, scan)  # This says why.
    layers = {row["layer"] for row in records(connection, spelt, {"scan": scan})}
    may_exist = any(row["is_inception5h"] is None for row in models)
    raise UserError(
        f"Unknown layer {name!r}. Nearest: {nearest(name, layers)}."
        + " If the model has it and it was not scanned, add --unscanned." * may_exist
    )


def units_of_one_scan(
    connection: Connection, units: Sequence[str] | str, scan: str | None
) -> tuple[list[Unit], dict[str, Any]]:
    """The units, of which one string may name several with commas, and their scan."""
    names = [name for given in ([units] if isinstance(units, str) else units) for name in given.split(",")]
    if not 1 <= len(names) <= MOST_UNITS:
        raise UserError(f"Name from 1 to {MOST_UNITS} units, such as --unit 4e:55.")
    found = sorted({find_unit(connection, name, scan) for name in names})
    if len(scans := sorted({unit.scan for unit in found})) > 1:
        raise UserError(f"These units are of different scans: {', '.join(scans)}. Name one with --scan.")
    return found, find_scan(connection, scans[0])

"""Looking after an index: defaults, dropping, getting space back and upgrading."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from actdb.advice import command
from actdb.errors import UserError, nearest
from actdb.index.bases import drop_unused_bases
from actdb.index.bigrams import drop_phrase_list, drop_run
from actdb.index.compaction import erase_remains, mark_remains, rewrite
from actdb.index.connection import (
    STORE,
    Connection,
    require_file,
    scalar,
)
from actdb.index.labels import drop_label_source
from actdb.index.lock import discard_unpublished, exclusive
from actdb.index.objects import install_helpers
from actdb.index.reading import reading, stored_version
from actdb.index.references import remove_from_scan, sweep
from actdb.index.resolver import find_layer, find_scan
from actdb.index.rows import insert_row, new_ids
from actdb.index.scans import DATASET_IMAGES, datasets, preview_count, scan_counts, scans
from actdb.index.summaries import rebuild_all_summaries, rebuild_summaries
from actdb.index.weights import drop_unused_weights
from actdb.index.writing import writing
from actdb.messages import counted, input_noun

Kind = Literal["scan", "layer", "dataset", "previews", "labels", "run", "phrases"]
TABLES = {
    "scan": "scans",
    "layer": "layers",
    "dataset": "datasets",
    "previews": "datasets",
    "labels": "label_sources",
    "run": "runs",
    "phrases": "phrase_lists",
}


def names_of(connection: Connection, kind: str) -> list[str]:
    return [name for (name,) in connection.execute(f"SELECT name FROM {STORE}.{TABLES[kind]} ORDER BY name").fetchall()]


def defaults(connection: Connection, kind: str) -> list[str]:
    """The latest choice first."""
    chosen = connection.execute(f"SELECT name FROM {STORE}.defaults WHERE kind = ? ORDER BY chosen DESC", [kind])
    return [name for (name,) in chosen.fetchall()]


def set_default(path: Path, name: str | None) -> list[str]:
    """Make the scan or run of this name a default, and return which of the two it is. None clears all defaults."""
    with reading(path) as connection:
        choices = {kind: names_of(connection, kind) for kind in ("scan", "run")}
    kinds = [kind for kind in choices if name is None or name in choices[kind]]
    if name is not None and not kinds:
        close = nearest(name, choices["scan"] + choices["run"])
        raise UserError(f"No scan or run is called {name!r}. " + (f"Nearest: {close}." if close else "There is none."))
    with writing(path) as connection:
        for kind in kinds:
            connection.execute(
                f"""DELETE FROM {STORE}.defaults WHERE kind = $kind AND ($kind = 'run' OR $name IS NULL OR name IN (
                    SELECT other.name FROM {STORE}.scans s JOIN {STORE}.scans other USING (model_fingerprint)
                    WHERE s.name = $name
                ))""",
                {"kind": kind, "name": name},
            )
            if name is not None:
                insert_row(connection, "defaults", {"kind": kind, "name": name, "chosen": new_ids(connection)})
    return kinds


def drop(
    path: Path,
    kind: Kind,
    name: str,
    dataset: str | None = None,
    confirm: Callable[[str], bool] = lambda what: True,
    compact: bool = True,
    scan: str | None = None,
) -> bool:
    """`confirm` is told what would go, while nothing is locked. `dataset` tells label sources of one name apart,
    and `scan` layers.

    Without `compact`, what is dropped stays in the file's bytes.
    """
    with reading(path) as connection:
        what = describe_loss(connection, kind, name, dataset, scan)
    if not confirm(what):
        return False
    with exclusive(path):
        with writing(path) as connection:
            if describe_loss(connection, kind, name, dataset, scan) != what:
                raise UserError("The index changed in the meantime, so nothing was dropped. Run this again.")
            remove(connection, kind, name, dataset, scan)
            mark_remains(connection)
        if compact:
            erase_remains(path)
    return True


def remove(connection: Connection, kind: Kind, name: str, dataset: str | None, scan: str | None) -> None:
    if kind == "run":
        drop_run(connection, name)
    elif kind == "phrases":
        drop_phrase_list(connection, name)
    elif kind == "layer":
        drop_layer(connection, find_layer(connection, name, scan))
    elif kind == "labels":
        dataset_id, _ = labelled_dataset(connection, name, dataset)
        drop_label_source(connection, dataset_id, name)
        rebuild_summaries(connection, dataset_id)
    elif kind == "previews":
        connection.execute(f"UPDATE {STORE}.datasets SET keeps_previews = false WHERE name = ?", [name])
        for table in ("previews", "top_maps", "maps"):  # The map of an early layer is a picture too.
            connection.execute(f"DELETE FROM {STORE}.{table} WHERE input_key IN ({DATASET_IMAGES})", [name])
    else:
        drop_scans(connection, kind, name)


def describe_loss(connection: Connection, kind: Kind, name: str, dataset: str | None, scan: str | None) -> str:
    if kind not in TABLES:
        raise UserError(f"What can be dropped is one of {', '.join(TABLES)}, not {kind!r}.")
    if kind == "layer":
        layer = find_layer(connection, name, scan)
        if scalar(connection, f"SELECT count(*) FROM {STORE}.layers WHERE scan_id = ?", [layer["scan_id"]]) == 1:
            raise UserError(f"That is the only layer of its scan. Run {command('drop', 'scan', layer['scan'])}.")
        return f"the layer {layer['layer']} of the scan {layer['scan']}"
    names = names_of(connection, kind)
    if name not in names:
        hint = f"Nearest: {nearest(name, names)}." if names else "The index has none."
        raise UserError(f"Unknown {'dataset' if kind == 'previews' else kind} {name!r}. {hint}")
    if kind == "previews":
        held = counted(preview_count(connection, name), "preview")
        return f"the {held} of the dataset {name}, whose sheets will then need the originals, and its heat maps"
    if kind == "labels":
        return f"the labels {name} of the dataset {labelled_dataset(connection, name, dataset)[1]}"
    if kind == "dataset":
        doomed = [each["name"] for each in scans(connection) if each["dataset"] == name]
        its_scans = f"{counted(len(doomed), 'scan')} ({', '.join(doomed)})"
        return f"the dataset {name}, with its labels, its previews and {its_scans}"
    if kind == "scan":
        found = find_scan(connection, name)
        of, noun = found["dataset"], input_noun(found["kind"])
        is_last = sum(each["dataset"] == of for each in scans(connection)) == 1
        also = (
            f"its dataset {of}, which has no other scan, with its labels"
            if is_last
            else f"any {noun} that only it holds"
        )
        return f"the scan {name} of {counted(scan_counts(connection, name)['images'], noun)}, and {also}"
    return f"the {'bigram run' if kind == 'run' else 'phrase list'} {name}"


def labelled_dataset(connection: Connection, source: str, dataset: str | None) -> tuple[int, str]:
    having = connection.execute(
        f"""SELECT DISTINCT dataset_id, d.name FROM {STORE}.label_sources s JOIN {STORE}.datasets d USING (dataset_id)
        WHERE s.name = ? ORDER BY d.name""",
        [source],
    ).fetchall()
    chosen = [(dataset_id, name) for dataset_id, name in having if dataset in (None, name)]
    if len(chosen) != 1:
        raise UserError(f"Say with --dataset whose labels {source} you mean: {', '.join(name for _, name in having)}.")
    return chosen[0]


def drop_scans(connection: Connection, kind: str, name: str) -> None:
    dataset_id = scalar(connection, f"DELETE FROM {STORE}.{TABLES[kind]} WHERE name = ? RETURNING dataset_id", [name])
    connection.execute(f"DELETE FROM {STORE}.datasets WHERE dataset_id NOT IN (SELECT dataset_id FROM {STORE}.scans)")
    sweep(connection)
    drop_unused_weights(connection)
    drop_unused_bases(connection)
    connection.execute(
        f"""DELETE FROM {STORE}.models WHERE model_fingerprint NOT IN (
            SELECT model_fingerprint FROM {STORE}.scans UNION SELECT model_fingerprint FROM {STORE}.notes
        )"""
    )
    connection.execute(
        f"DELETE FROM {STORE}.defaults WHERE kind = 'scan' AND name NOT IN (SELECT name FROM {STORE}.scans)"
    )
    if any(dataset["dataset_id"] == dataset_id for dataset in datasets(connection)):
        rebuild_summaries(connection, dataset_id)


def drop_layer(connection: Connection, layer: dict[str, Any]) -> None:
    """An input that only this layer held leaves the scan."""
    connection.execute(f"DELETE FROM {STORE}.layers WHERE layer_id = ?", [layer["layer_id"]])
    sweep(connection)
    drop_unused_bases(connection)
    unheld = f"""SELECT list(input_key) FROM (FROM {STORE}.scan_inputs WHERE scan_id = ?)
        ANTI JOIN (FROM {STORE}.layer_inputs JOIN {STORE}.layers USING (layer_id)) USING (scan_id, input_key)"""
    remove_from_scan(connection, layer["scan_id"], scalar(connection, unheld, [layer["scan_id"]]))
    rebuild_summaries(connection, layer["dataset_id"])


def compact(path: Path, discard_unfinished: bool = False) -> tuple[int, int]:
    """Rewrite the index without its unused space, and return the sizes before and after."""
    require_file(path)
    with exclusive(path):
        before = path.stat().st_size
        if discard_unfinished:
            discard_unpublished(path)
        rewrite(path)
    return before, path.stat().st_size


def upgrade(path: Path) -> tuple[int, int]:
    """Migrate the file, and make its summaries, views and built-in queries afresh. Return both format versions."""
    before = stored_version(path)
    with exclusive(path):
        if before == stored_version(path):  # Or else the migration has just done this.
            with writing(path) as connection:
                install_helpers(connection)
                rebuild_all_summaries(connection)
        return before, stored_version(path)

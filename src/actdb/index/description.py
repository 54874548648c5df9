"""What an index holds and where it came from, as headings with facts."""

import json
from pathlib import Path
from typing import Any

from actdb.advice import completed
from actdb.index.bigrams import describe_runs
from actdb.index.compaction import has_remains
from actdb.index.connection import STORE, Connection, parts_folder, records, running_ingest, scalar
from actdb.index.documents import document_count, text_counts
from actdb.index.labels import describe_labels
from actdb.index.reading import stored_version
from actdb.index.scans import datasets, preview_count, scan_counts, scans
from actdb.index.weights import stored_connections
from actdb.messages import byte_size, counted, input_noun

Section = tuple[str, dict[str, str]]


def describe(connection: Connection, path: Path) -> list[Section]:
    return [
        describe_file(connection, path),
        *(describe_dataset(connection, dataset) for dataset in datasets(connection)),
        *(describe_scan(connection, scan) for scan in scans(connection)),
        *describe_runs(connection),
    ]


def describe_file(connection: Connection, path: Path) -> Section:
    free = scalar(
        connection,
        "SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = current_database()",
    )
    size = path.stat().st_size
    facts = {"format": f"version {stored_version(path)}", "size": byte_size(size)}
    if free > max(size / 10, 10**7):
        facts["size"] += f", of which `actdb compact` would free {byte_size(free)} or more"
    if has_remains(connection):
        facts["remains"] = "what was removed is still in the file's bytes: run `actdb compact` before you share it"
    if previews := preview_count(connection):
        facts["pictures"] = (
            f"the file contains a small copy of {counted(previews, 'picture')}: share it as you would them"
        )
    if documents := document_count(connection):
        facts["text"] = (
            f"the file contains the whole text of {counted(documents, 'document')}: share it as you would them"
        )
    if unpublished := sum(part.stat().st_size for part in parts_folder(path).glob("*/*/*.parquet") if part.exists()):
        maker = "an ingest that is running or was killed" if running_ingest(path) else "an unfinished ingest"
        facts["unpublished"] = f"{byte_size(unpublished)} in {parts_folder(path).name}, from {maker}"
    return f"Index {path}", {name: completed(text) for name, text in facts.items()}


def describe_dataset(connection: Connection, dataset: dict[str, Any]) -> Section:
    current, older = connection.execute(
        f"""SELECT count(*) FILTER (is_current), count(*) FILTER (NOT is_current)
        FROM {STORE}.inputs WHERE dataset_id = ?""",
        [dataset["dataset_id"]],
    ).fetchall()[0]
    facts = {
        "location": dataset["location"],
        f"{input_noun(dataset['kind'])}s": f"{current:,}"
        + (f", and {counted(older, 'older version')} of changed files" if older else ""),
        "labels": "\n".join(describe_labels(connection, dataset["dataset_id"], input_noun(dataset["kind"]))) or "none",
    }
    if dataset["white"]:
        facts["white"] = f"{dataset['white']:g} in greys of more than 8 bits"
    if not dataset["keeps_previews"]:
        facts["previews"] = "not kept for new pictures"
    return f"Dataset {dataset['name']}{' (probe)' * dataset['is_probe']}", facts


def describe_scan(connection: Connection, scan: dict[str, Any]) -> Section:
    counts = scan_counts(connection, scan["name"])
    layers = records(
        connection,
        f"""SELECT
            l.*, b.basis, b.source_layer, b.location, count(h.input_key) AS images,
            (SELECT sum(density) FROM {STORE}.unit_rankings r WHERE r.layer_id = l.layer_id) AS active
        FROM {STORE}.layer_details l LEFT JOIN {STORE}.bases b USING (model_fingerprint, layer)
        LEFT JOIN {STORE}.layer_inputs h USING (layer_id)
        WHERE l.scan_id = ? GROUP BY ALL ORDER BY l.layer_id""",
        [scan["scan_id"]],
    )
    which = {True: " (inception5h)", False: " (NOT inception5h: units differ from published ones)", None: ""}
    is_default = scalar(connection, f"SELECT 1 FROM {STORE}.defaults WHERE kind = 'scan' AND name = ?", [scan["name"]])
    sizes = {"images": f"{counts['images']:,}, and {counts['skipped']:,} skipped"}
    if scan["kind"] == "text":
        sizes = {name: f"{count:,}" for name, count in text_counts(connection, scan["name"]).items()}
    facts = {
        "dataset": scan["dataset"],
        "model": scan["model"],
        "weights": f"sha256 {scan['weights_sha256']}{which[scan['is_inception5h']]}",
        "preprocessing": describe_preprocessing(json.loads(scan["preprocessing"])),
        "layers": "\n".join(describe_layer(layer, counts["images"]) for layer in layers),
        **sizes,
        "runtime": scan["runtime"],
        "versions": ", ".join(f"{name} {version}" for name, version in json.loads(scan["versions"]).items()),
        "made": f"{scan['created_at']:%Y-%m-%d %H:%M} UTC, last changed {scan['updated_at']:%Y-%m-%d %H:%M} UTC",
    }
    if weights := stored_connections(connection, scan["model_fingerprint"]):
        facts["connections"] = f"{weights:,}"
    return f"Scan {scan['name']}{' (default)' if is_default else ''}", facts


def describe_layer(layer: dict[str, Any], scan_images: int) -> str:
    grid = f"{layer['grid_rows']} x {layer['grid_cols']}"
    shape = {"exact": f"on {grid}", "even": f"on {grid} (cells spaced evenly, not derived)", "none": "with no grid"}
    shape["tokens"] = "without maps" if layer["storage"] == "peaks" else "at every token"
    noun = {"sae": "feature", "directions": "direction", None: "channel"}[layer["basis"]]
    text = f"{layer['layer']}: {counted(layer['channels'], noun)} {shape[layer['centres']]}"
    if layer["basis"]:
        text += f", of {layer['source_layer']}, from {layer['location'] or 'Python'}"
    if layer["active"] is not None:
        text += f", {layer['active']:,.1f} active at a time"
    if layer["variance_explained"] is not None:
        text += f", explaining {layer['variance_explained']:.0%} of the variance"
    if layer["storage"] != "nonzeros":
        text += f", {counted(layer['channels'] * layer['images'], 'row')}"
    return text if layer["images"] == scan_images else f"{text}, for only {counted(layer['images'], 'image')}"


def describe_preprocessing(given: dict[str, Any]) -> str:
    if "context" in given:
        start = "counting the start-of-text token" if given["bos"] else "with no start-of-text token"
        return f"passages of up to {given['context']:,} tokens, {start}, in {given['precision']}"
    resize = given["resize"]
    size = f"the shorter side to {resize}" if isinstance(resize, int) else "to {} x {}".format(*resize)
    mean, std = (", ".join(f"{255 * value:.5g}" for value in dict.fromkeys(given[name])) for name in ("mean", "std"))
    crop = "{} x {}".format(*given["crop"])
    return f"resize {size} ({given['interpolation']}), crop {crop}, subtract {mean}, divide by {std}"

"""Real indexes of pictures that are only a name and a size, which is all that labels need."""

import json

import numpy as np
import pyarrow as pa

import actdb
from actdb.index.lock import exclusive
from actdb.index.rows import insert_row, insert_table, new_ids
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.labels import read_labels


def add_dataset(db, root, sizes, name="pictures"):
    """`sizes` gives each file name its upright width and height, and perhaps an EXIF orientation."""
    with exclusive(db), writing(db, create=True) as connection:
        dataset_id = new_ids(connection)
        row = {"dataset_id": dataset_id, "name": name, "location": str(root), "root": str(root), "is_probe": False}
        insert_row(connection, "datasets", row)
        add_images(connection, dataset_id, sizes)
    return dataset_id


def add_images(connection, dataset_id, sizes):
    first = new_ids(connection, len(sizes))
    inputs, images = [], []
    for key, (name, size) in enumerate(sizes.items(), first):
        inputs.append(
            {"input_key": key, "dataset_id": dataset_id, "name": name, "sha256": str(key), "is_current": True}
        )
        images.append(
            {"input_key": key, "stamp": "", "width": size[0], "height": size[1], "orientation": (*size, 1)[2]}
        )
    insert_table(connection, "inputs", pa.Table.from_pylist(inputs))
    insert_table(connection, "images", pa.Table.from_pylist(images))


def add_scan(db, dataset_id, name="scan", channels=4, grid=14, centres="exact"):
    """Random peaks in a layer `conv` with mixed4e's geometry, seen through a central square crop."""
    random = np.random.default_rng(0)
    with writing(db) as connection:
        scan_id, layer_id = new_ids(connection), new_ids(connection)
        scan = {"scan_id": scan_id, "name": name, "dataset_id": dataset_id, "input_width": 224, "input_height": 224}
        scan |= dict.fromkeys(("model", "weights_sha256", "model_fingerprint", "runtime"), "random")
        scan |= {"preprocessing": "{}", "versions": "{}", "created_at": "2027-01-01", "updated_at": "2027-01-01"}
        insert_row(connection, "scans", scan)
        layer = {"layer_id": layer_id, "scan_id": scan_id, "name": "conv", "channels": channels, "centres": centres}
        layer |= {
            "feeds_relu": True,
            "grid_rows": grid,
            "grid_cols": grid,
            "stride_x": 224 / grid,
            "stride_y": 224 / grid,
        }
        insert_row(connection, "layers", layer | dict.fromkeys(("origin_x", "origin_y"), 224 / grid - 0.5))
        keys = connection.execute(
            """INSERT INTO _actdb_store.scan_images (scan_id, input_key, view_x, view_y, view_width, view_height)
            SELECT ?, input_key, (width - least(width, height)) / 2 AS x, (height - least(width, height)) / 2 AS y,
                least(width, height), least(width, height)
            FROM _actdb_store.image_details WHERE dataset_id = ? AND is_current
            ORDER BY input_key RETURNING input_key""",
            [scan_id, dataset_id],
        ).fetchnumpy()["input_key"]
        held = {"layer_id": np.full_like(keys, layer_id), "input_key": keys, "positions": np.full_like(keys, grid**2)}
        insert_table(connection, "layer_inputs", pa.table(held))
        count = len(keys) * channels
        rows = {"layer_id": np.full(count, layer_id), "channel": np.repeat(np.arange(channels), len(keys))}
        rows |= {"input_key": np.tile(keys, channels), "mean_value": random.normal(size=count)}
        rows |= {"max_value": random.gamma(2, 30, count), "min_value": -random.gamma(2, 30, count)}
        for column in ("max_position", "min_position"):
            rows[column] = random.integers(grid, size=count) * grid + random.integers(grid, size=count)
        insert_table(connection, "peaks", pa.table(rows))
        rebuild_summaries(connection, dataset_id)


def sizes_in(coco_file):
    images = json.loads(coco_file.read_text())["images"]
    return {image["file_name"]: (image["width"], image["height"]) for image in images}


def rows(db, sql, **params):
    return actdb.open(db).query(sql, params).to_pylist()


def categories(db):
    return {row["file_name"]: row["categories"] for row in rows(db, "FROM images WHERE is_current")}


def found_in(path, file_names, root=None):
    """The categories that a label file gives each picture, with no index."""
    labels = read_labels(path, file_names, root or path.parent / "photos", path.parent / "index.duckdb")
    return {
        name: {*entry.unplaced, *(shape.category for shape in labels.spool.shapes(entry))}
        for name, entry in labels.reading.entries.items()
    }

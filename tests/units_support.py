"""Real indexes with activations and labels made to order, and the labels' meaning written out slowly."""

import json

import numpy as np
import pyarrow as pa
from labels_support import add_dataset, add_scan

import actdb
from actdb.index.rows import insert_table
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing

CHANNELS = 10
DEAD, CONSTANT, COPY_OF_0, RIGHT_EDGE, CAT_AND_CAR, RARE = 4, 5, 6, 7, 8, 9
SUPERCATEGORIES = {"Cat": "animal", "dog": "animal", "car": "vehicle", "bus": "vehicle", "tv/monitor": "electronic"}


class World:
    """Most images are checked for COCO-like categories, some for a few LVIS-like ones, and some for nothing."""

    def __init__(self, folder, images=240):
        random = np.random.default_rng(1)
        self.folder, self.db = folder, folder / "actdb.duckdb"
        # Keys do not follow names, so that a tie broken by key is caught.
        self.names = [f"{n:012d}.jpg" for n in random.permutation(images)]
        self.present = [set() for _ in self.names]
        self.checked = [set() for _ in self.names]
        self.dataset_id = add_dataset(self.db, folder, dict.fromkeys(self.names, (320, 240)))
        self.add_labels("coco.json", SUPERCATEGORIES, range(images * 5 // 6), random, by_category=False)
        self.add_labels("lvis.json", dict.fromkeys(["kite", "yak", "zither"]), range(30, images - 10), random, True)

        maxima = random.integers(-3, 12, (CHANNELS, images)).astype(np.float32)  # Many ties.
        maxima[1] = random.normal(5, 3, images)
        maxima[2] += 4 * self.has("kite")
        maxima[DEAD], maxima[CONSTANT], maxima[COPY_OF_0] = -np.abs(maxima[DEAD]), 0.1, 2 * maxima[0] + 1
        maxima[CAT_AND_CAR] += 14 * self.has("Cat") + 9 * self.has("car", "bus")
        maxima[RARE] = np.where(np.arange(images) < 2, 7, -np.abs(maxima[RARE]))
        self.values = {"max": maxima, "min": maxima - random.integers(0, 9, maxima.shape).astype(np.float32)}
        self.cells = {
            f"{p}_{axis}": random.integers(14, size=maxima.shape) for p in self.values for axis in ("row", "col")
        }
        self.cells["max_col"][RIGHT_EDGE] = 13
        self.add_scan("scan", self.values)

    def add_labels(self, file_name, categories, places, random, by_category):
        ids = {name: number for number, name in enumerate(categories, 1)}
        images, annotations = [], []
        for place in places:
            checked = [name for name in ids if not by_category or random.random() < 0.6]
            present = [name for name in checked if random.random() < (0.02 if name == "zither" else 0.25)]
            self.checked[place] |= set(checked)
            self.present[place] |= set(present)
            images.append({"id": place, "file_name": self.names[place], "width": 320, "height": 240})
            if by_category:
                absent = [ids[name] for name in checked if name not in present]
                images[-1] |= {"neg_category_ids": absent, "not_exhaustive_category_ids": []}
            annotations += [{"image_id": place, "category_id": ids[name], "bbox": [5, 5, 50, 50]} for name in present]
        listed = [{"id": ids[n], "name": n} | ({"supercategory": s} if s else {}) for n, s in categories.items()]
        annotations = [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)]
        path = self.folder / file_name
        path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": listed}))
        actdb.ingest_labels(path, db=self.db)

    def add_scan(self, name, values):
        add_scan(self.db, self.dataset_id, name, CHANNELS)
        with writing(self.db) as connection:
            (layer_id,) = connection.execute("SELECT max(layer_id) FROM _actdb_store.layers").fetchone()
            keys = dict(connection.execute("SELECT name, input_key FROM _actdb_store.inputs").fetchall())
            for table in ("peaks", "unit_profiles", "unit_rankings"):
                connection.execute(f"DELETE FROM _actdb_store.{table} WHERE layer_id = ?", [layer_id])
            channel, image_key = np.meshgrid(range(CHANNELS), [keys[name] for name in self.names], indexing="ij")
            columns = {"layer_id": np.full_like(channel, layer_id), "channel": channel, "input_key": image_key}
            columns |= {"max_value": values["max"], "min_value": values["min"]}
            columns |= {f"{p}_position": self.cells[f"{p}_row"] * 14 + self.cells[f"{p}_col"] for p in values}
            columns["mean_value"] = (values["max"] + values["min"]) / 2
            for half in (np.s_[:, 100:], np.s_[:, :100]):  # As a scan that was added to.
                insert_table(connection, "peaks", pa.table({n: c[half].ravel() for n, c in columns.items()}))
            rebuild_summaries(connection, self.dataset_id)

    def ask(self, query, **params):
        return actdb.open(self.db).query(query, params).to_pylist()

    def has(self, *categories):
        return np.array([bool(present & set(categories)) for present in self.present])

    def knows(self, *categories):
        return self.has(*categories) | np.array([checked >= set(categories) for checked in self.checked])

    def strengths(self, pole):
        return self.values["max"] if pole == "max" else -self.values["min"]

    def ranking(self, channel, pole, among):
        return sorted(
            np.flatnonzero(among), key=lambda place: (-self.strengths(pole)[channel, place], self.names[place])
        )

"""Every answer is compared with pycocotools' full-size masks, looked at one pixel at a time."""

import json
from collections import defaultdict

import numpy as np
import pytest
from labels_support import add_dataset, add_images, add_scan, rows, sizes_in
from pycocotools.coco import COCO
from support import shell, shell_error

import actdb
from actdb import ingest_labels
from actdb.errors import UserError
from actdb.index.labels import drop_label_source, objects_in
from actdb.index.reading import reading
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def cell_pixels(side, other_side):
    """The centre pixels of add_scan's 14 cells along one side of a picture."""
    crop = min(side, other_side)
    return [int((side - crop) / 2 + (16 * cell + 15.5) * crop / 224) for cell in range(14)]


def coverage(start, length, pixels):
    """How much of each pixel lies in a stretch."""
    return np.clip(np.minimum(np.arange(pixels) + 1, start + length) - np.maximum(np.arange(pixels), start), 0, 1)


@pytest.fixture(scope="module")
def coco(shared, tmp_path_factory):
    """The index, and for each file its objects: category, which cells they hold, pixels, and pixels in view."""
    labels, db = shared / "coco/instances_masks.json", tmp_path_factory.mktemp("coco") / "index.duckdb"
    dataset_id = add_dataset(db, shared / "coco/photos", sizes_in(labels))
    ingest_labels(labels, db=db)
    add_scan(db, dataset_id)
    reference, truth = COCO(labels), {}
    keys = {row["file_name"]: row["image_key"] for row in rows(db, "FROM images")}
    with reading(db) as connection:
        stored = objects_in(connection, keys.values())
    for image in reference.imgs.values():
        width, height, name = image["width"], image["height"], image["file_name"]
        crop, truth[name] = min(width, height), []
        across, down = coverage((width - crop) / 2, crop, width), coverage((height - crop) / 2, crop, height)
        for annotation, ours in zip(reference.imgToAnns[image["id"]], stored[keys[name]], strict=True):
            mask = reference.annToMask(annotation)
            left, top, right, bottom = ours.mask_box()
            inside = mask[top:bottom, left:right]
            pixels = np.count_nonzero(mask)
            truth[name].append(
                {
                    "category": reference.cats[annotation["category_id"]]["name"],
                    "cells": mask[np.ix_(cell_pixels(height, width), cell_pixels(width, height))] > 0,
                    "pixels": pixels,
                    "shown": down[top:bottom] @ inside @ across[left:right],
                    "is_drawn_alike": inside.sum() == pixels and np.array_equal(np.asarray(ours.mask()), inside * 255),
                }
            )
    return db, truth


def under(truth, peak):
    return [thing for thing in truth[peak["file_name"]] if thing["cells"][peak["peak_row"], peak["peak_col"]]]


def test_the_masks_drawn_without_pycocotools_are_its_own(coco):
    things = [thing for things in coco[1].values() for thing in things]
    assert len(things) == 2793
    assert all(thing["is_drawn_alike"] for thing in things)
    assert_sheets_outline_what_sql_finds(coco[0])


def assert_sheets_outline_what_sql_finds(db):
    found = rows(db, "objects_under_peak", unit="conv:0", k=None)
    with reading(db) as connection:
        drawn = objects_in(connection, {row["image_key"] for row in found})
    peaks = {row["image_key"]: (row["peak_x"] + 0.9, row["peak_y"] + 0.1) for row in found}
    covering = [(key, thing.x) for key, things in drawn.items() for thing in things if thing.covers(*peaks[key])]
    assert covering
    assert sorted(covering) == sorted((row["image_key"], row["x"]) for row in found if row["category"])


def test_every_cell_of_every_object(coco):
    db, truth = coco
    sql = """SELECT file_name, cells::VARCHAR AS cells FROM _actdb_store.region_cells
        JOIN images ON image_key = input_key ORDER BY region_key"""
    found = defaultdict(list)
    for row in rows(db, sql):
        found[row["file_name"]].append(row["cells"] or "0" * 196)
    for name, things in truth.items():
        assert found[name] == ["".join(map(str, thing["cells"].T.ravel().astype(int))) for thing in things]


@pytest.mark.parametrize("pole", ["max", "min"])
def test_objects_under_peak(coco, pole):
    db, truth = coco
    found = defaultdict(list)
    for row in rows(db, "objects_under_peak", unit="conv:1", k=None, pole=pole):
        found[row["file_name"]].append((row["found"], row["category"]))
    peaks = rows(db, "top_images", unit="conv:1", k=None, pole=pole)
    assert list(found) == [peak["file_name"] for peak in peaks]
    assert sum(bool(under(truth, peak)) for peak in peaks) > 80
    for peak in peaks:
        smallest_first = sorted(under(truth, peak), key=lambda thing: thing["pixels"])
        expected = [("mask", thing["category"]) for thing in smallest_first] or [("nothing", None)]
        assert found[peak["file_name"]] == expected


@pytest.mark.parametrize(
    ("on", "off", "others"),
    [
        (["person"], [], {}),
        (["Cat ", "dog", "bed"], [], {"pole": "min"}),
        ([], ["person"], {"containing": ["person"], "excluding": ["car"]}),
        (["dining table", "bed", "couch"], ["person", "cat"], {"pole": "min"}),
    ],
)
def test_rankings_on_and_off_categories(coco, on, off, others):
    db, truth = coco
    expected = []
    for peak in rows(db, "top_images", unit="conv:2", k=None, **others):
        there = {thing["category"] for thing in under(truth, peak)}
        if (not on or there & {name.strip().lower() for name in on}) and not there & set(off):
            expected.append(peak | {"rank": len(expected) + 1})
    assert len(expected) > 2
    assert rows(db, "top_peaks", unit="conv:2", peak_on=on, peak_off=off, k=30, **others) == expected[:30]


def shares(truth, peaks, group):
    cells = [[thing["cells"] for thing in truth[peak["file_name"]] if thing["category"] in group] for peak in peaks]
    on = sum(any(thing["category"] in group for thing in under(truth, peak)) for peak in peaks)
    area = sum(np.any(held, axis=0).mean() for held in cells if held) / len(peaks)
    counts = {"images": len(peaks), "images_with": sum(map(bool, cells)), "peaks_on": on}
    return counts | {
        "peak_share": on / len(peaks),
        "area_share": area,
        "lift": on / len(peaks) / area if area else None,
    }


def test_shares_beside_what_area_would_give(coco):
    db, truth = coco
    asked = {"unit": "conv:3", "k": 150, "pole": "min", "excluding": ["bus"]}
    peaks = rows(db, "top_images", **asked)
    table = rows(db, "categories_under_peak", **asked)
    assert {row["category"] for row in table} == {name for peak in peaks for name in peak["categories"]}
    group = ["person", "couch", "cat", "bed"]
    answers = [(row, [row["category"]]) for row in table] + [(rows(db, "peak_share", peak_on=group, **asked)[0], group)]
    for row, names in answers:
        expected = shares(truth, peaks, names)
        assert {column: row[column] for column in expected} == pytest.approx(expected)


def test_how_much_of_each_object_was_shown(coco):
    db, truth = coco
    expected = [thing["shown"] / thing["pixels"] for name in sorted(truth) for thing in truth[name]]
    assert [row["shown_share"] for row in rows(db, "objects_in_view")] == pytest.approx(expected, abs=1e-8)
    assert {0, 1} < set(expected)
    assert {row["category"] for row in rows(db, "objects_in_view", categories=["Cat"])} == {"cat"}


def test_the_shell_answers_and_refuses_unknown_names(coco):
    db = coco[0]
    assert len(shell(db, "FROM top_peaks('conv:0', peak_on := ['person'], k := 5)")) == 5
    assert "Nearest: cat" in shell_error(db, "FROM top_peaks('conv:0', peak_off := ['cats'])")
    mistakes = {
        "top_peaks('conv:0', peak_on := ['dog', 'cats'])": "Unknown category 'cats'",
        "top_peaks('cnv:0', peak_on := ['cat'])": "Unknown layer",
        "top_peaks('conv:0', k := -1)": "negative",
        "objects_under_peak('conv:99')": "Unknown channel",
        "categories_under_peak('cnv:0')": "Unknown layer",
        "peak_share('conv:0', ['cats'])": "Unknown category",
        "peak_share('cnv:0', ['cat'])": "Unknown layer",
        "peak_share('conv:0', [])": "at least one",
        "objects_in_view(['cats'])": "Unknown category",
        "objects_in_view(['cat'], scan := 'scn')": "Unknown scan 'scn'. Nearest: scan",
    }
    with actdb.open(db) as index:
        for call, message in mistakes.items():
            with pytest.raises(UserError, match=message):
                index.query(f"FROM {call}")


WHOLE, CORNER = [0, 0, 300, 200], [0, 0, 40, 40]  # The scan's crop runs from x = 50 to 250.


def write_coco(path, annotations, extras):
    images = [{"id": name, "file_name": f"{name}.jpg", **extra} for name, extra in extras.items()]
    records = [{"image_id": name, "category_id": 1, **place} for name, place in annotations]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    path.write_text(json.dumps({"images": images, "annotations": records, "categories": categories}))
    return path


def stems(db, query, **params):
    return sorted(row["file_name"].removesuffix(".jpg") for row in rows(db, query, unit="conv:0", **params))


def test_a_peak_is_off_a_category_only_where_that_is_known(tmp_path):
    db = tmp_path / "index.duckdb"
    names = ["on", "off", "absent", "unlabelled", "unchecked", "unplaced", "partial", "partial-on", "placed-elsewhere"]
    add_scan(db, add_dataset(db, tmp_path, {f"{name}.jpg": (300, 200) for name in names}))
    (tmp_path / "classes.csv").write_text("file,label\nunplaced.jpg,cat\nplaced-elsewhere.jpg,cat\n")
    ingest_labels(tmp_path / "classes.csv", db=db)
    with pytest.raises(UserError, match="nothing says what is under a peak"):
        stems(db, "top_peaks", peak_off=["cat"])

    partial = {"neg_category_ids": [], "not_exhaustive_category_ids": [1]}
    images = {"on": {}, "off": {}, "absent": {}, "placed-elsewhere": {}, "unchecked": {"neg_category_ids": [2]}}
    boxes = {"on": WHOLE, "off": CORNER, "partial": CORNER, "partial-on": WHOLE, "placed-elsewhere": CORNER}
    annotations = [(name, {"bbox": box}) for name, box in boxes.items()]
    ingest_labels(
        write_coco(tmp_path / "a.json", annotations, images | {"partial": partial, "partial-on": partial}), db=db
    )

    assert stems(db, "top_peaks", peak_on=["cat"]) == ["on", "partial-on"]
    assert stems(db, "top_peaks", peak_off=["cat"]) == ["absent", "off", "placed-elsewhere"]
    found = {row["file_name"][:-4]: row["found"] for row in rows(db, "objects_under_peak", unit="conv:0")}
    assert [name for name in names if found[name] == "unknown"] == ["unlabelled", "unplaced", "partial"]
    expected = {"images": 4, "images_with": 3, "peaks_on": 1, "peak_share": 0.25, "area_share": 0.25, "lift": 1}
    for (row,) in (
        rows(db, "peak_share", unit="conv:0", peak_on=["cat"]),
        rows(db, "categories_under_peak", unit="conv:0"),
    ):
        assert {column: row[column] for column in expected} == expected
    shown = {row["file_name"]: (row["shown_share"], row["view_share"]) for row in rows(db, "objects_in_view")}
    assert shown["on.jpg"] == pytest.approx((2 / 3, 1))
    assert shown["off.jpg"] == (0, 0)


def test_boxes_hold_the_pixels_whose_centres_they_hold(tmp_path):
    db, random = tmp_path / "index.duckdb", np.random.default_rng(1)
    boxes = {str(n): (random.integers(0, 400, 4) / [2, 4, 2, 2] + [0, 0, 1, 1]).tolist() for n in range(300)}
    dataset_id = add_dataset(db, tmp_path, {f"{name}.jpg": (300, 200) for name in boxes})
    add_scan(db, dataset_id)
    annotations = [(name, {"bbox": box}) for name, box in boxes.items()]
    ingest_labels(write_coco(tmp_path / "a.json", annotations, {name: {} for name in boxes}), db=db)
    for row in rows(db, "objects_under_peak", unit="conv:0", k=None):
        x, y, width, height = boxes[row["file_name"][:-4]]
        inside = x <= row["peak_x"] + 0.5 < x + width and y <= row["peak_y"] + 0.5 < y + height
        assert row["found"] == ("box" if inside else "nothing")
    assert_sheets_outline_what_sql_finds(db)


def test_answers_follow_new_masks_new_scans_and_dropped_sources(tmp_path):
    db = tmp_path / "index.duckdb"
    dataset_id = add_dataset(db, tmp_path, {"a.jpg": (300, 200)})
    add_scan(db, dataset_id)
    ingest_labels(write_coco(tmp_path / "boxes.json", [("a", {"bbox": WHOLE})], {"a": {}}), db=db)
    assert stems(db, "top_peaks", peak_on=["cat"]) == ["a"]

    sliver = {"bbox": WHOLE, "segmentation": [[0, 0, 20, 0, 20, 200, 0, 200]]}
    ingest_labels(write_coco(tmp_path / "masks.json", [("a", sliver)], {"a": {}}), db=db)
    assert stems(db, "top_peaks", peak_on=["cat"]) == []
    with writing(db) as connection:
        drop_label_source(connection, dataset_id, "masks.json")
        add_images(connection, dataset_id, {"b.jpg": (300, 200)})
        rebuild_summaries(connection, dataset_id)
    assert stems(db, "top_peaks", peak_on=["cat"]) == ["a"]

    add_scan(db, dataset_id, name="fine", grid=56)
    add_scan(db, dataset_id, name="pooled", grid=1, centres="none")
    assert stems(db, "top_peaks", peak_on=["cat"], scan="fine") == stems(db, "objects_under_peak", scan="scan") == ["a"]
    with pytest.raises(UserError, match="has no grid"):
        stems(db, "objects_under_peak", scan="pooled")
    with pytest.raises(UserError, match="Say which scan: fine, pooled, scan"):
        rows(db, "objects_in_view")

"""Seeded property tests: what is written is read back, and damage gives a message and never a crash."""

import csv
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from labels_support import found_in
from pycocotools import mask as coco_mask

from actdb.errors import UserError
from actdb.index.labels import Object
from actdb.index.publish.labels import Picture
from actdb.ingest.labels import read_labels
from actdb.ingest.labels.frames import Frame, find_frame
from actdb.ingest.labels.masks import read_runs
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Shape, category_name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.sampled_from([1, 7, 60]))
def test_a_packed_mask_comes_back(small, scale):
    pixels = small.repeat(scale, 0).repeat(scale, 1)
    height, width = pixels.shape
    packed = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    runs = read_runs({"size": packed["size"], "counts": packed["counts"].decode()})
    placed = Frame(Picture(1, "a.jpg", width, height, 1), (width, height)).place(Shape("thing", runs=runs))
    assert (placed is not None) == pixels.any()
    if placed:
        box, edges = placed
        assert list(box) == coco_mask.toBbox(packed).tolist()
        thing = Object("thing", *box, False, height, edges.tolist())
        left, top, right, bottom = thing.mask_box()
        assert np.array_equal(np.asarray(thing.mask()) > 0, pixels[top:bottom, left:right])
        assert pixels[top:bottom, left:right].sum() == pixels.sum()


@given(st.lists(st.integers(0, 4), min_size=1).filter(sum))
def test_plain_runs_may_be_empty(counts):
    edges = np.frombuffer(read_runs({"size": [sum(counts), 1], "counts": counts}).edges, np.int32)
    expected = [number % 2 for number, count in enumerate(counts) for _ in range(count)]
    assert [(edges <= pixel).sum() % 2 for pixel in range(sum(counts))] == expected
    assert len(edges) % 2 == 0
    assert all(np.diff(edges) > 0)


NAMES = st.text("abé猫 '\"=-", min_size=1, max_size=6).filter(lambda name: name.strip(" -"))


@given(
    st.dictionaries(NAMES.map(lambda name: f"{name.strip()}.jpg"), NAMES.map("x{}".format), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(range(3)),
    st.sampled_from([[], [["Our photographs"], []]]),
)
def test_a_table_comes_back_however_it_is_saved(folder, labels, separator, ending, quoting, order, title):
    table = [["File name", "Label", "Remark"], *([name, label, 'a, "b" ;\nc'] for name, label in labels.items())]
    with (folder / "a.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows(title + [[row[column] for column in order] for row in table])
    assert found_in(folder / "a.csv", list(labels)) == {name: {category_name(label)} for name, label in labels.items()}


PATHS = st.lists(st.sampled_from(["a", "b", "A"]), min_size=1, max_size=3).map(lambda parts: "/".join(parts) + ".jpg")


@given(st.sets(PATHS, min_size=1), st.sets(PATHS, min_size=1))
def test_an_exact_name_wins_and_no_match_crosses_folders(folder, files, names):
    with suppress(UserError):
        found = Matcher(sorted(files), folder).match(sorted(names))
        assert all(found[name] == name for name in names & files)
        for name, file in found.items():
            shorter, longer = sorted((f"/{name.lower()}", f"/{file.lower()}"), key=len)
            assert longer.endswith(shorter)
    assert Matcher(sorted(files), folder).match(files) == {file: file for file in files}


def read_and_place(path, root):
    """All that could go wrong must do so while reading, which is before the model runs."""
    try:
        labels = read_labels(path, ["a.jpg"], root, path.parent / "index.duckdb")
    except UserError as error:
        assert len(str(error)) < 1000
        return
    picture = Picture(1, "a.jpg", 6, 4, 6)
    for entry in labels.reading.entries.values():
        frame = Frame(picture, (1, 1)) if entry.in_fractions else find_frame(picture, entry.size)
        assert {*entry.unplaced, *entry.partial, *(entry.checked or ())} <= labels.reading.categories.keys()
        for shape in labels.spool.shapes(entry):
            assert shape.category in labels.reading.categories
            if placed := frame and frame.place(shape):
                box, edges = placed
                assert np.isfinite(box).all()
                assert min(box[2:]) >= 0
                assert edges is None or (0 <= edges[0] < edges[-1] <= 24 and len(edges) % 2 == 0)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.text(max_size=2), inner))
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 4, "height": 6, "neg_category_ids": [2]}],
    "categories": [{"id": 1, "name": "cat", "supercategory": "animal"}, {"id": 2, "name": "dog"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 3, 3], "iscrowd": 0, "segmentation": [[0, 0, 3, 0, 3, 3]]},
        {"image_id": 1, "category_id": 1, "segmentation": {"size": [6, 4], "counts": [3, 9, 12]}},
        {"image_id": 1, "category_id": 1, "segmentation": {"size": [6, 4], "counts": "39<"}},
    ],
}


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(max_examples=250)
@given(st.sampled_from(range(len(list(places_in(COCO))))), VALUES, st.booleans())
def test_damaged_coco(folder, number, value, remove):
    damaged = json.loads(json.dumps(COCO))
    holder, key = list(places_in(damaged))[number]
    holder[key] = value
    if remove:
        del holder[key]
    (folder / "a.json").write_text(json.dumps(damaged))
    read_and_place(folder / "a.json", folder / "images")


SOUND = {
    "a.json": json.dumps(COCO),
    "a.csv": 'file,labels,note\na.jpg,"cat, dog",x\nb.jpg,fox,\n',
    "data.yaml": "path: .\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
    "labels/a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.5 0.9\n",
}


@settings(max_examples=250)
@given(
    st.sampled_from(list(SOUND)),
    st.data(),
    st.binary(max_size=4) | st.text('-,;"[]{}:\n 019e', max_size=4).map(str.encode),
)
def test_damaged_bytes(folder, name, data, insertion):
    (folder / "labels").mkdir(exist_ok=True)
    for other, text in SOUND.items():
        (folder / other).write_text(text)
    sound = SOUND[name].encode()
    start, lost = data.draw(st.sampled_from(range(len(sound)))), data.draw(st.integers(0, 3))
    (folder / name).write_bytes(sound[:start] + insertion + sound[start + lost :])
    read_and_place(folder / ("data.yaml" if name.endswith(".txt") else name), folder / "images")

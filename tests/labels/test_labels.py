"""Matching names, placing shapes, and keeping sources apart."""

import io
import json

import numpy as np
import pytest
from labels_support import add_dataset, add_images, add_scan, categories, rows
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

import actdb
from actdb import ingest_labels
from actdb.errors import UserError
from actdb.index.labels import describe_labels, drop_label_source, objects_in
from actdb.index.reading import reading
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.labels import labels_are_current, publish_labels, read_labels
from actdb.ingest.labels.matching import Matcher


@pytest.mark.parametrize(
    ("root", "files", "expected"),
    [
        ("photos", ["a.jpg", "sub/a.jpg"], {"a.jpg": "a.jpg", ".\\sub\\a.jpg": "sub/a.jpg"}),
        ("photos", ["a.jpg", "sub/a.jpg"], {"/data/upload/sub/a.jpg": "sub/a.jpg"}),
        ("val2017.zip", ["val2017/a.jpg"], {"a.jpg": "val2017/a.jpg"}),
        ("photos", ["a.jpg"], {"a.jpg": "a.jpg", "other/a.jpg": None}),
        ("set/cats", ["1.jpg", "2.jpg"], {"cats/1.jpg": "1.jpg", "dogs/1.jpg": None, "dogs/2.jpg": None}),
        ("photos", ["cats/1.jpg", "cats/2.jpg"], {"cats/1.jpg": "cats/1.jpg", "dogs/2.jpg": None}),
        ("photos", ["a.jpg", "A.jpg", "b.JPG"], {"A.jpg": "A.jpg", "a.jpg": "a.jpg", "B.jpg": "b.JPG"}),
        (
            "photos",
            ["cafe\u0301.jpg", "v1.2.png", "c.png"],
            {"café.jpg": "cafe\u0301.jpg", "v1.2": "v1.2.png", "c.jpg": None},
        ),
    ],
)
def test_names_find_their_pictures(tmp_path, root, files, expected):
    assert Matcher(files, tmp_path / root).match(expected) == {name: file for name, file in expected.items() if file}


@pytest.mark.parametrize(
    ("root", "files", "names", "message"),
    [
        ("photos", ["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], "could be 'cats/1.jpg' or 'dogs/1.jpg'"),
        ("photos", ["1.jpg", "1.png"], ["1"], "could be '1.jpg' or '1.png'"),
        ("photos", ["1.jpg"], ["cats/1.jpg", "dogs/1.jpg"], "could both be"),
        ("val/images", ["1.jpg"], ["train/images/1.jpg"], "none of its pictures"),
    ],
)
def test_doubtful_names_are_never_guessed(tmp_path, root, files, names, message):
    with pytest.raises(UserError, match=message):
        Matcher(files, tmp_path / root).match(names)


def upright(pixels, orientation):
    """What Pillow shows for pixels stored under an EXIF orientation."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "PNG", exif=exif)
    return ImageOps.exif_transpose(Image.open(file))


def test_shapes_are_upright_unless_sizes_prove_otherwise(tmp_path, capsys):
    drawn = np.zeros((40, 60), np.uint8)  # An L, which no turn or flip leaves as it was.
    drawn[4:30, 6:12] = drawn[24:30, 6:40] = 255
    polygon = [6, 4, 12, 4, 12, 24, 40, 24, 40, 30, 6, 30]
    runs = {"size": [40, 60], "counts": coco_mask.encode(np.asfortranarray(drawn // 255))["counts"].decode()}
    outlines = [{"bbox": [6, 4, 34, 26], "segmentation": [polygon]}, {"segmentation": runs}]

    cases = {}  # To the picture's upright size and orientation, and the mask expected in it.
    for orientation in range(1, 9):
        for scale in 1, 3:
            larger = drawn.repeat(scale, 0).repeat(scale, 1)
            cases[f"upright-{orientation}-{scale}.jpg"] = Image.fromarray(larger), orientation
            if orientation > 4:
                cases[f"stored-{orientation}-{scale}.jpg"] = upright(larger, orientation), orientation
    sizes = {name: (*mask.size, orientation) for name, (mask, orientation) in cases.items()}
    sizes |= {"stretched.jpg": (60, 60), "turned-without-exif.jpg": (40, 60)}
    coco = {
        "images": [{"id": name, "file_name": name, "width": 60, "height": 40} for name in sizes],
        "annotations": [{"image_id": name, "category_id": 1} | outline for name in sizes for outline in outlines],
        "categories": [{"id": 1, "name": "L"}],
    }
    db, labels = tmp_path / "index.duckdb", tmp_path / "labels.json"
    labels.write_text(json.dumps(coco))
    add_dataset(db, tmp_path, sizes)
    ingest_labels(labels, db=db)

    keys = {row["file_name"]: row["image_key"] for row in rows(db, "FROM images")}
    with reading(db) as connection:
        found = objects_in(connection, keys.values())
    for name, (mask, _) in cases.items():
        assert len(found[keys[name]]) == 2
        for thing in found[keys[name]]:
            assert (thing.x, thing.y, thing.x + thing.width, thing.y + thing.height) == mask.getbbox(), name
            assert thing.mask_box() == mask.getbbox(), name
            assert thing.mask().tobytes() == mask.crop(mask.getbbox()).tobytes(), name
    assert found[keys["stretched.jpg"]] == found[keys["turned-without-exif.jpg"]] == []
    assert all(names == ["L"] for names in categories(db).values())
    said = capsys.readouterr().err
    assert "Turned the labels of 8 pictures" in said
    assert "Scaled the labels of 12 pictures" in said
    assert "not the boxes of 2 pictures" in said


def table(path, **labels):
    path.parent.mkdir(exist_ok=True)
    path.write_text("file,label\n" + "".join(f"{name}.jpg,{label}\n" for name, label in labels.items()))
    return path


@pytest.fixture
def db(tmp_path):
    add_dataset(tmp_path / "index.duckdb", tmp_path / "images", dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], (30, 20)))
    return tmp_path / "index.duckdb"


def test_loading_again_does_nothing_or_replaces_in_one_step(db, tmp_path, capsys):
    labels = table(tmp_path / "labels.csv", a="cat", b="dog")
    ingest_labels(labels, db=db)
    before = db.read_bytes()
    ingest_labels(labels, db=db)
    assert "Nothing to do" in capsys.readouterr().err
    labels.write_text("file,label\na.jpg,fox\nb.jpg,too,many\n")
    with pytest.raises(UserError, match="line 3"):
        ingest_labels(labels, db=db)
    assert db.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.duckdb", "labels.csv"]

    ingest_labels(table(labels, a="fox", c="owl", d="owl"), db=db)
    assert categories(db) == {"a.jpg": ["fox"], "b.jpg": None, "c.jpg": ["owl"]}
    assert rows(db, "SELECT list(category ORDER BY category) AS names FROM categories") == [{"names": ["fox", "owl"]}]
    with writing(db) as connection:
        assert labels_are_current(connection, 1, labels)
        add_images(connection, 1, {"d.jpg": (30, 20)})
        assert not labels_are_current(connection, 1, labels)


def test_a_changed_yolo_text_file_is_noticed(db, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "data.yaml").write_text("names: [cat, dog]")
    for name, number, expected in ("a", 0, [["cat"], None]), ("a", 1, [["dog"], None]), ("b", 0, [["dog"], ["cat"]]):
        (tmp_path / f"labels/{name}.txt").write_text(f"{number} 0.5 0.5 0.1 0.1")
        ingest_labels(tmp_path / "data.yaml", db=db)
        assert [categories(db)[file] for file in ("a.jpg", "b.jpg")] == expected
    with reading(db) as connection:
        assert labels_are_current(connection, 1, tmp_path / "data.yaml")


def test_files_that_share_a_name_are_separate_sources(db, tmp_path, capsys):
    def sources():
        return [row["source"] for row in rows(db, "FROM label_sources ORDER BY source")]

    ingest_labels(table(tmp_path / "pets/labels.csv", a="Cat", b="dog"), db=db)
    ingest_labels(table(tmp_path / "things/labels.csv", a="sofa", c="CAT"), db=db)
    assert "both are kept" in capsys.readouterr().err
    assert categories(db) == {"a.jpg": ["Cat", "sofa"], "b.jpg": ["dog"], "c.jpg": ["Cat"]}
    ingest_labels((tmp_path / "things").rename(tmp_path / "moved") / "labels.csv", db=db)
    assert sources() == ["labels.csv", "things/labels.csv"]

    ingest_labels(table(tmp_path / "better.csv", a="fox", b="dog"), source="labels.csv", db=db)
    assert categories(db)["a.jpg"] == ["fox", "sofa"]
    add_scan(db, 1)
    assert [row["file_name"] for row in rows(db, "top_images", unit="conv:0", excluding=["sofa"])] == ["c.jpg"]
    with writing(db) as connection:
        with pytest.raises(UserError, match=r"Nearest: labels\.csv"):
            drop_label_source(connection, 1, "label.csv")
        drop_label_source(connection, 1, "things/labels.csv")
        rebuild_summaries(connection, 1)
        (line,) = describe_labels(connection, 1)
    assert line.startswith("labels.csv: 2 images, 2 categories; CSV")
    assert categories(db) == {"a.jpg": ["fox"], "b.jpg": ["dog"], "c.jpg": None}


def test_a_changed_picture_keeps_what_it_had(db, tmp_path):
    labels = table(tmp_path / "labels.csv", a="cat", b="dog")
    ingest_labels(labels, db=db)
    with writing(db) as connection:
        connection.execute("UPDATE _actdb_store.inputs SET is_current = false WHERE name = 'a.jpg'")
        add_images(connection, 1, {"a.jpg": (50, 50)})
    for animal in "fox", "owl":
        ingest_labels(table(labels, a=animal, b="hen"), db=db)
    sql = """SELECT is_current, categories, list(category ORDER BY category) AS checked
        FROM images JOIN label_checks USING (image_key) WHERE file_name = 'a.jpg' GROUP BY ALL ORDER BY is_current"""
    assert [tuple(row.values()) for row in rows(db, sql)] == [
        (False, ["cat"], ["cat", "dog"]),
        (True, ["owl"], ["hen", "owl"]),
    ]
    assert [row["is_current"] for row in rows(db, "FROM label_sources ORDER BY is_current")] == [False, True]


def test_a_scan_that_finds_fewer_files_keeps_the_others_labelled(db, tmp_path):
    labels = table(tmp_path / "labels.csv", a="cat", b="dog")
    ingest_labels(labels, db=db)
    again = read_labels(labels, ["a.jpg"], tmp_path / "images", db)
    with writing(db) as connection:
        publish_labels(connection, 1, again)
        rebuild_summaries(connection, 1)
    assert categories(db) == {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": None}


def test_one_of_several_datasets_must_be_named(db, tmp_path):
    add_dataset(db, tmp_path / "more", {"a.jpg": (9, 9)}, name="more")
    labels = table(tmp_path / "labels.csv", a="cat")
    with pytest.raises(UserError, match="--dataset: more, pictures"):
        ingest_labels(labels, db=db)
    ingest_labels(labels, dataset="more", db=db)
    assert rows(db, "SELECT dataset FROM images WHERE categories IS NOT NULL") == [{"dataset": "more"}]


def test_a_table_of_many_classes_and_then_lvis_fit_in_little_memory(tmp_path, monkeypatch):
    """Each image then has a checklist of its own, which must not hold the table's every class."""
    db, names = tmp_path / "index.duckdb", [f"{number:012}.jpg" for number in range(20_000)]
    add_dataset(db, tmp_path, dict.fromkeys(names, (40, 30)))
    (tmp_path / "classes.csv").write_text(
        "file,label\n" + "".join(f"{name},class{n % 1000}\n" for n, name in enumerate(names))
    )
    images = [
        {"id": n, "file_name": name, "width": 40, "height": 30, "not_exhaustive_category_ids": []}
        | {"neg_category_ids": [n % 1203, n // 20]}
        for n, name in enumerate(names)
    ]
    categories = [{"id": n, "name": f"thing{n}"} for n in range(1203)]
    boxes = [{"id": 1, "image_id": 1, "category_id": 9, "bbox": [1, 1, 5, 5]}]
    (tmp_path / "lvis.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    monkeypatch.setenv("ACTDB_MEMORY", "200")
    for file in ("classes.csv", "lvis.json"):
        actdb.ingest_labels(tmp_path / file, db=db)
    checked = {row["category"]: row["checked_images"] for row in rows(db, "FROM categories")}
    assert (checked["class7"], checked["thing7"]) == (20_000, sum(7 in image["neg_category_ids"] for image in images))

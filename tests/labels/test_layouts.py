"""Layouts from well-known datasets and tools that are easy to misread."""

import json

import numpy as np
import pytest
from labels_support import add_dataset, categories, found_in, rows
from pycocotools import mask as coco_mask
from support import command

import actdb

FILES = [f"{letter}.jpg" for letter in "abcdef"]
OBJECTS = "SELECT category, x, y, width, height, mask_pixels FROM objects ORDER BY object_key"


@pytest.fixture
def db(tmp_path):
    add_dataset(tmp_path / "index.duckdb", tmp_path / "images", dict.fromkeys(FILES, (200, 100)))
    return tmp_path / "index.duckdb"


def written(folder, text, name="labels.csv"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def column_of(folder, header, cells):
    return written(
        folder, f"image,{header}\n" + "".join(f"{file},{cell}\n" for file, cell in zip(FILES, cells, strict=False))
    )


def objects(db):
    return [tuple(row.values()) for row in rows(db, OBJECTS)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("labels", {"cat": {"cat"}, "cat dog": {"cat", "dog"}, "dog": {"dog"}, "teddy bear": {"teddy bear"}}),
        (
            "Tags",
            {"dog teddy bear": {"dog", "teddy bear"}, "teddy bear": {"teddy bear"}, "dog": {"dog"}},
        ),
        ("labels", {"tennis;ball": {"tennis", "ball"}, "tennis ball": {"tennis ball"}}),
        ("Target", {"16 0": {"16", "0"}, "7 1 2 0 25": {"7", "1", "2", "0", "25"}, "5": {"5"}}),
        ("label", {"tennis": {"tennis"}, "ball": {"ball"}, "tennis ball": {"tennis ball"}}),
    ],
)
def test_spaces_part_only_lists(header, cells, tmp_path):
    assert list(found_in(column_of(tmp_path, header, cells), FILES).values()) == list(cells.values())


def test_an_ambiguous_list_is_refused_until_an_option_settles_it(db, tmp_path):
    table = column_of(tmp_path, "tags", ["haze primary", "clear primary water", "clear primary", "haze water"])
    assert "--label-separator" in command("ingest", "labels", table, "--db", db, expect=1).stderr
    for separator, expected in {" ": ["haze", "primary"], "none": ["haze primary"]}.items():
        command("ingest", "labels", table, "--label-separator", separator, "--db", db)
        assert categories(db)["a.jpg"] == expected
    with pytest.raises(actdb.UserError, match="is 'cat bird' one label or several"):
        found_in(column_of(tmp_path, "labels", ["cat", "dog", "cat dog", "cat bird"]), FILES)


def test_imagenets_prediction_strings_are_boxes(db, tmp_path):
    text = "ImageId,PredictionString\na,n00000001 5 5 90 60 \nb,n00000002 1 2 11 22 n00000001 0 0 9 9\n"
    actdb.ingest_labels(written(tmp_path, text), db=db)
    assert [row[:5] for row in objects(db)] == [
        ("n00000001", 5, 5, 85, 55),
        ("n00000002", 1, 2, 10, 20),
        ("n00000001", 0, 0, 9, 9),
    ]
    assert all(row["is_located"] for row in rows(db, "FROM label_checks WHERE is_present"))
    with pytest.raises(actdb.UserError, match="line 2 has numbers"):
        found_in(written(tmp_path, "ImageId,PredictionString\na,cat 0.9 5 5 90 60\n"), FILES)


def test_open_images_says_nothing_of_what_nobody_verified(db, tmp_path):
    text = "ImageID,Source,LabelName,Confidence,XMin,XMax\na,xclick,/m/cat,1,0.1,0.4\nb,xclick,/m/dog,1,0.2,0.3\n"
    actdb.ingest_labels(written(tmp_path, text), db=db)
    assert [row["is_present"] for row in rows(db, "FROM label_checks")] == [True, True]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a.jpg 3\nb.jpg   7\n", {}),
        ("a 3\nb 7\n", {}),
        ("Image Index,label,age\na.jpg,3,50\nb.jpg,7,61\n", {}),
        ("scan_ref;dx;label;age\na;3;x;50\nb;7;y;61\n", {"file_column": "Scan Ref", "label_column": "DX"}),
        ("file,label,class\na.jpg,x,3\nb.jpg,y,7\n", {"label_column": "class"}),
    ],
)
def test_other_tables(text, options, db, tmp_path):
    actdb.ingest_labels(written(tmp_path, text), options=actdb.LabelOptions(**options), db=db)
    assert (categories(db)["a.jpg"], categories(db)["b.jpg"]) == (["3"], ["7"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "lable"}, "Nearest: label"),
        ({"file_column": "picture"}, "no header with a column 'picture'"),
        ({"class_depth": 1}, "takes no --class-depth"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, message, db, tmp_path):
    with pytest.raises(actdb.UserError, match=message):
        actdb.ingest_labels(column_of(tmp_path, "label", ["cat"]), options=actdb.LabelOptions(**options), db=db)


def test_a_folder_of_images_among_classes_is_none_unless_the_depth_is_given(tmp_path):
    names = ["train/cat/images/1.jpg", "train/dog/images/2.jpg", "val/images/3.jpg"]
    add_dataset(db := tmp_path / "index.duckdb", tmp_path, dict.fromkeys(names, (9, 9)))
    for depth, expected in {None: [["cat"], ["dog"], None], 1: [["train"], ["train"], ["val"]]}.items():
        actdb.ingest_labels(tmp_path, options=actdb.LabelOptions(class_depth=depth), db=db)
        assert [categories(db)[name] for name in names] == expected
    assert found_in(tmp_path, ["photos/1.jpg", "drawings/1.jpg"], tmp_path)["photos/1.jpg"] == {"photos"}


@pytest.mark.parametrize(
    "rest", ["0.91 1", "0.91 37", "12", "0.5 0.5 2 0.45 0.6 1", "0.5 0.5 2.0 0 0 0 " * 8 + "0.5 0.4 1"]
)
def test_what_follows_a_yolo_box_is_no_polygon(rest, db, tmp_path):
    written(tmp_path, f"0 0.5 0.5 0.2 0.4 {rest}\n", "labels/a.txt")
    actdb.ingest_labels(written(tmp_path, "cat", "classes.txt"), db=db)
    assert objects(db) == [("cat", 80, 30, 40, 40, None)]


def test_keypoints_with_no_visibility_need_their_shape(tmp_path):
    written(tmp_path, "0 0.5 0.5 0.2 0.4 0.5 0.5 0.45 0.6 0.55 0.4\n" * 5, "labels/a.txt")
    with pytest.raises(actdb.UserError, match="kpt_shape"):
        found_in(written(tmp_path, "cat", "classes.txt"), FILES, tmp_path / "images")
    assert found_in(written(tmp_path, "names: [cat]\ntask: segment", "data.yaml"), FILES, tmp_path / "images")


def test_cvats_turned_boxes(db, tmp_path):
    boxes = [
        {"image_id": 1, "category_id": 1, "bbox": [70, 40, 60, 20], "attributes": {"rotation": degrees}}
        for degrees in (0.0, 90, 30)
    ]
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "pen"}], "annotations": boxes}
    actdb.ingest_labels(written(tmp_path, json.dumps(coco), "a.json"), db=db)
    plain, upright, slanted = objects(db)
    assert (plain, upright) == (("pen", 70, 40, 60, 20, None), ("pen", 90, 20, 20, 60, 1200))
    corners = [79.019, 26.340, 130.981, 56.340, 120.981, 73.660, 69.019, 43.660]  # Its right end has gone down.
    right = coco_mask.decode(coco_mask.frPyObjects([corners], 100, 200))[..., 0]
    assert slanted[1:5] == pytest.approx([69.019, 26.340, 61.962, 47.321], abs=1e-3)
    [stored] = rows(db, "SELECT mask FROM _actdb_store.objects ORDER BY object_key DESC LIMIT 1")
    assert stored["mask"] == (np.flatnonzero(np.diff(right.T.ravel())) + 1).tolist()


def test_nan_in_coco_is_no_value(db, tmp_path):
    nan = float("nan")
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "area": nan, "score": -float("inf")}] * 3000
    boxes.append({"image_id": 2, "category_id": 1, "bbox": [nan] * 4, "segmentation": [[nan] * 6]})
    images = [{"id": 1, "file_name": "a.jpg", "date_captured": nan}, {"id": 2, "file_name": "b.jpg", "width": nan}]
    coco = {"images": images, "categories": [{"id": 1, "name": "NaN", "supercategory": nan}], "annotations": boxes}
    actdb.ingest_labels(written(tmp_path, json.dumps(coco), "a.json"), db=db)
    assert objects(db) == [("NaN", 1, 2, 3, 4, None)] * 3000 and categories(db)["b.jpg"] == ["NaN"]


def test_imagenets_ids_get_their_names(db, tmp_path):
    actdb.ingest_labels(column_of(tmp_path, "label", ["n01440764", "n02012849", "n03126707", "n00000001"]), db=db)
    names = ["tench", "crane (n02012849)", "crane (n03126707)", "n00000001"]
    assert [categories(db)[name] for name in FILES[:4]] == [[name] for name in names]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "image,tags\na.jpg,bed teddy_bear\nb.jpg,cat laptop tv\n", "one label or several"),
        ("a.csv", "image,labels\na.jpg,cat laptop\nb.jpg,cat tv\nc.jpg,dog\n", "one label or several"),
        ("a.csv", "image_id,PredictionString\na,0.98 100 120 150 160\n", "line 2 has numbers"),
        ("a.txt", "a.jpg 0 0 1 1\n", "repeats a number"),
        ("a.txt", "a 1\nb -1\n", "line 2 has -1"),
        ("labels/a.txt", "0 0.4 0.4 0.8 0.7" + " 0.4 0.5 0.93" * 17, "kpt_shape"),
    ],
)
def test_what_could_mean_two_things_is_refused(name, text, message, tmp_path):
    path, classes = written(tmp_path, text, name), written(tmp_path, "cat", "classes.txt")
    with pytest.raises(actdb.UserError, match=message):
        found_in(classes if "/" in name else path, FILES, tmp_path / "images")

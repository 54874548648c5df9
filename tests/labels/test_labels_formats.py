"""Each kind of label file, as tools and people really write it."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from labels_support import add_dataset, categories, found_in, rows
from pycocotools.coco import COCO
from support import command

from actdb import ingest_labels
from actdb.errors import UserError
from actdb.index.labels import objects_in
from actdb.index.reading import reading
from actdb.ingest.labels import read_labels

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
PETS = {"a.jpg": {"cat"}, "b.jpg": {"cat", "dog"}}


@pytest.mark.parametrize(
    "name",
    [
        "coco_compressed_rle.json",
        "coco_cvat.json",
        "coco_label_studio.json",
        "coco_missing_fields_mediapipe.json",
        "coco_roboflow.json",
        "coco_string_ids.json",
        "coco_val2014_100_crowd_rle.json",
        "lvis_val_100.json",
    ],
)
def test_real_exports(shared, tmp_path, name):
    path, db = shared / "files/labels" / name, tmp_path / "index.duckdb"
    data = json.loads(path.read_text())
    # LVIS is used with the pictures of COCO 2017, whatever its file names say.
    files = {
        str(image["id"]): image["coco_url" if "lvis" in name else "file_name"].replace("\\", "/").split("/")[-1]
        for image in data["images"]
    }
    sizes = {files[str(image["id"])]: (image.get("width", 4032), image.get("height", 3024)) for image in data["images"]}
    add_dataset(db, tmp_path / "photos", sizes)
    ingest_labels(path, db=db)

    names = {category["id"]: category["name"] for category in data["categories"]}
    expected = Counter(
        (
            files[str(a["image_id"])],
            names[a["category_id"]],
            *a["bbox"],
            bool(a.get("iscrowd")),
            bool(a.get("segmentation")),
        )
        for a in data["annotations"]
    )
    sql = """SELECT file_name, category, x, y, o.width, o.height, is_crowd, mask_pixels IS NOT NULL
        FROM objects o JOIN images USING (image_key)"""
    assert Counter(tuple(row.values()) for row in rows(db, sql)) == expected
    assert categories(db) == {file: sorted({key[1] for key in expected if key[0] == file}) for file in sizes}
    assert {row["source_id"]: row["file_name"] for row in rows(db, "FROM images")} == files

    if name == "coco_compressed_rle.json":
        reference = COCO(path)
        with reading(db) as connection:
            stored = [thing for things in objects_in(connection, range(9)).values() for thing in things]
        for annotation, thing in zip(data["annotations"], stored, strict=True):
            left, top, right, bottom = thing.mask_box()
            whole = np.zeros_like(mask := reference.annToMask(annotation))
            whole[top:bottom, left:right] = np.asarray(thing.mask()) // 255
            assert np.array_equal(whole, mask)
    if "lvis" in name:
        checked = {(files[str(image["id"])], names[n]) for image in data["images"] for n in image["neg_category_ids"]}
        checked |= {key[:2] for key in expected}
        sql = "SELECT file_name, category FROM label_checks JOIN images USING (image_key)"
        assert {tuple(row.values()) for row in rows(db, sql)} == checked
        assert {
            row["category"]: row["checked_images"] for row in rows(db, "FROM categories WHERE checked_images > 0")
        } == Counter(category for _, category in checked)


@pytest.mark.parametrize("given", ["data.yaml", ".", "train/labels"])
def test_a_real_yolo_export(shared, tmp_path, given):
    folder, db = shared / "files/labels/yolo_roboflow", tmp_path / "index.duckdb"
    pictures = ["train/images/train_001.jpg", "train/images/train_002.jpg", "val/images/val_001.jpg"]
    add_dataset(db, folder, dict.fromkeys(pictures, (10, 5)))
    ingest_labels(folder / given, db=db)
    boxes = [("label_0", 2, 1, 3, 1), ("label_1", 0, 0, 2, 4), ("label_0", 0, 0, 1, 2), ("label_1", 0, 0, 9, 1)]
    found = rows(db, "SELECT category, x, y, width, height FROM objects ORDER BY object_key")
    assert [tuple(row.values()) for row in found] == boxes[: 2 if given == "train/labels" else 4]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")


BOX = "0.5 0.5 0.2 0.2"
TEXTS = {"a.txt": f"0 {BOX} 0.93\r\n", "b.txt": f"\ufeff0 {BOX}\n\n1.0 0.1 0.1 0.9 0.1 0.5 0.9\n", "c.txt": ""}


@pytest.mark.parametrize(
    ("given", "root", "texts_in", "names"),
    [
        ("data.yaml", "images/val", "labels/val", {"data.yaml": "names:\n  0: cat\n  1: dog\n"}),
        ("cfg/pets.yml", "set/images", "set/labels", {"cfg/pets.yml": "path: ../set\nnames: [cat, dog]"}),
        ("cfg/pets.yml", "set/images", "set/labels", {"cfg/pets.yml": "path: /gone\nnames: [cat, dog]"}),
        ("set", "set", "set", {"set/classes.txt": "cat\r\ndog\r\n\r\n"}),
        ("export", "photos", "export/obj_train_data", {"export/obj.names": "cat\ndog", "export/train.txt": "a.jpg"}),
        ("export", "photos", "export/labels", {"export/classes.txt": "cat\ndog", "export/README.txt": "Hello"}),
    ],
)
def test_yolo_layouts(tmp_path, given, root, texts_in, names):
    write(tmp_path, names | {f"{texts_in}/{name}": text for name, text in TEXTS.items()})
    if texts_in == "labels/val":
        write(tmp_path, {"labels/train/d.txt": f"1 {BOX}", "labels/train/a.txt": f"1 {BOX}"})
    found = found_in(tmp_path / given, ["a.jpg", "b.jpg", "c.PNG", "d.jpg"], tmp_path / root)
    assert found == PETS | {"c.PNG": set()}


@pytest.mark.parametrize(
    ("settings", "line", "message"),
    [
        ("names: [cat]", f"1 {BOX}", r"line 1 of .*a.txt: class 1 has no name"),
        ("names: [cat]", "0 120 80 40 40", "fractions"),
        ("names: [cat]", "0 0,5 0,5 0,2 0,2", "not a class number followed by"),
        ("names: [cat]\nnc: 2", f"0 {BOX}", "nc: 2 but names 1"),
        ("names: [cat", f"0 {BOX}", "not valid YAML at line 1"),
        ("train: images", f"0 {BOX}", "does not name the classes"),
    ],
)
def test_faulty_yolo(tmp_path, settings, line, message):
    write(tmp_path, {"data.yaml": settings, "labels/a.txt": line})
    with pytest.raises(UserError, match=message):
        found_in(tmp_path / "data.yaml", ["a.jpg"], tmp_path / "images")


def test_yolo_names_stay_text_and_keypoints_are_no_polygon(tmp_path):
    db, points = tmp_path / "index.duckdb", "0.5 0.5 2 " * 2
    write(
        tmp_path,
        {"data.yaml": "names: [no, 007]\nkpt_shape: [2, 3]", "labels/a.txt": f"0 {BOX} {points}\n1 {BOX} {points}"},
    )
    add_dataset(db, tmp_path / "images", {"a.jpg": (100, 50)})
    ingest_labels(tmp_path / "data.yaml", db=db)
    found = rows(db, "SELECT category, x, y, width, height, mask_pixels FROM objects")
    assert [tuple(row.values()) for row in found] == [(name, 40, 20, 20, 10, None) for name in ("no", "007")]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.jpg,cat\nb.jpg,cat\nb.jpg,dog\nc.jpg,\n",
        "\ufeffPet photos;;\r\n;;\r\nClass ;Weight, kg;File Name\r\ncat;4,5;a.jpg\r\n;;\r\n cat | dog ;3;b.jpg\r\n",
        'sep=,\nid, image_path, labels,\n1, "C:\\pets\\a.jpg" , cat,\n2, ./b.jpg, "cat, dog",\n3, c.jpg, N/A,\n',
        "a.jpg\tcat\rb.jpg\tcat;dog\r",
        "Tier;Datei\ncat;A.JPG\ncat;b.jpg\ndog;b.jpg",
        "id,breed\na,cat\nb,cat;dog\n",
        """,image,label\n0,a.jpg,['cat']\n1,b.jpg,"['cat', 'dog']"\n""",
        "filename, cat, dog, seen by\na.jpg, 1, 0.0, me\nb.jpg, yes, TRUE,\nc.jpg,,,\n",
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,1,1,9,9\nb.jpg,cat,1,1,9,9\nb.jpg,dog,1,1,9,9\n",
        "file,label,label 2\na.jpg,cat,\nb.jpg,cat,dog\n",
        "file,label1,label2\na.jpg,cat\nb.jpg,dog,cat\nTotal,2,1\n",
        "file,cat,dog\na.jpg,Y,n\nb.jpg,x,x\n",
        "file,label\na.jpg,\"('cat',)\"\nb.jpg,\"{'cat', 'dog'}\"\n",
        "ImageID,LabelName,Confidence\na,cat,1\na,dog,0\nb,cat,1\nb,dog,1\n",
    ],
)
def test_tables(tmp_path, text):
    write(tmp_path, {"labels.csv": text})
    assert found_in(tmp_path / "labels.csv", ["a.jpg", "b.jpg", "c.jpg"]) == PETS


def test_a_comma_within_one_label_and_an_empty_flag(tmp_path):
    write(tmp_path, {"one.csv": 'file,label\na.jpg,"tench, Tinca tinca"', "flags.csv": "file,cat,dog,fox\na.jpg,1,,0"})
    assert found_in(tmp_path / "one.csv", ["a.jpg"]) == {"a.jpg": {"tench, Tinca tinca"}}
    db = tmp_path / "index.duckdb"
    add_dataset(db, tmp_path, {"a.jpg": (9, 9)})
    ingest_labels(tmp_path / "flags.csv", db=db)
    assert {row["category"]: row["is_present"] for row in rows(db, "FROM label_checks")} == {"cat": True, "fox": False}


def test_a_row_that_says_absent_is_a_check_and_fractions_are_no_place(tmp_path):
    db, table = tmp_path / "index.duckdb", "file,label,present\na.jpg,cat,0\nb.jpg,dog,1\n"
    write(tmp_path, {"a.csv": table, "a.json": coco_text({"bbox": [0.1, 0.1, 0.4, 0.4]})})
    add_dataset(db, tmp_path, {"a.jpg": (9, 9)})
    ingest_labels(tmp_path / "a.csv", db=db)
    assert rows(db, "SELECT category, is_present FROM label_checks") == [{"category": "cat", "is_present": False}]
    ingest_labels(tmp_path / "a.json", db=db)
    assert rows(db, "SELECT is_located FROM label_checks WHERE is_present") == [{"is_located": False}]


def test_a_slip_in_a_category_is_pointed_out(tmp_path):
    write(tmp_path, {"a.csv": "file,label\na.jpg,cat\nb.jpg,Cat\0\nc.jpg,cat.\n"})
    notes = read_labels(tmp_path / "a.csv", ["a.jpg"], tmp_path, tmp_path / "index.duckdb").reading.notes
    assert notes[-1].startswith("'cat' and 'cat.' are separate categories")


def coco_text(annotation=None, **sections):
    annotations = [{"image_id": 1, "category_id": 1} | (annotation or {})]
    whole = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "cat"}]}
    return json.dumps({key: value for key, value in (whole | {"annotations": annotations} | sections).items() if value})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "file,label\na.jpg,cat,dog\n", "line 2 has more cells"),
        ("a.csv", 'file,label\na.jpg,"cat\nb.jpg,dog\n', "line 2 has a quote"),
        ("a.csv", "file,label\na.jpg,cat\n,dog\n", "line 3 names no file"),
        ("a.csv", 'file,label\na.jpg,cat\nb.jpg,dog\nc.jpg,"cat, dog"', "line 4: is 'cat, dog' one label or several"),
        ("a.csv", "file,label,class\na.jpg,cat,pet\n", "'label' and 'class' mean the same"),
        ("a.csv", "image,caption\na.jpg,A cat on a mat\n", 'no column is called "label"'),
        ("a.csv", "file,width,height\na.jpg,4,3\n", 'no column is called "label"'),
        ("a.csv", "file,animal,blurred\na.jpg,cat,0\n", 'no column is called "label"'),
        ("a.csv", "file,cat,dog\na.jpg,1,0\nb.jpg,0,1\nc.jpg,-1,0", "line 4 has '-1' under 'cat'"),
        ("a.csv", "file,labels,,\na.jpg,cat,dog,\n", "line 2 has more cells"),
        ("a.csv", "file,cat\na.jpg,1\nb.jpg,0\nc.jpg,maybe", "line 4 has 'maybe' under 'cat'"),
        ("a.csv", "file,label\na.jpg,cat\nb.jpg;dog\n", "line 3 does not part its cells with ','"),
        ("a.csv", "file,label,confidence\na.jpg,cat,0\nb.jpg,cat,0.4\n", "line 3 has '0.4' under 'confidence'"),
        ("a.csv", "file\na.jpg\n", "needs a column of files and one of labels"),
        ("a.csv", "file,label\n", "no row"),
        ("a.csv", "file,label\nz.jpg,cat\n", "none of its pictures .* names 'z.jpg'.* like 'a.jpg'"),
        ("a.csv", "\n", "empty"),
        ("a.xlsx", "PK", "Save it as CSV"),
        ("a.zip", "PK\x03\x04", "Unpack it"),
        ("a.bin", "x", "does not say what kind"),
        ("a.json", coco_text(categories=None, annotations=[{"image_id": 1, "caption": "A cat."}]), "COCO captions"),
        ("a.json", coco_text(annotations=[{"image_id": 1, "segments_info": []}]), "panoptic"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "score": 0.5}]', "COCO results"),
        ("a.json", '[{"data": {}, "annotations": []}]', "Label Studio's own"),
        ("a.json", coco_text(annotations=None), 'no "annotations"'),
        ("a.json", coco_text(images=None), 'no "images"'),
        ("a.json", coco_text()[:-9], "not whole, valid JSON"),
        ("a.json", coco_text(images=[{"id": 1}]), "item 1 of \"images\" has no 'file_name'"),
        ("a.json", coco_text(images=[{"id": n, "file_name": "a.jpg"} for n in (1, 2)]), "ids 1, 2"),
        ("a.json", coco_text(images=[{"id": 1, "file_name": f"{n}.jpg"} for n in "ab"]), "the same id"),
        ("a.json", coco_text({"category_id": 7}), "category id 7"),
        ("a.json", coco_text({"bbox": [1, 2, 3]}), "four numbers"),
        ("a.json", coco_text({"segmentation": {"size": [2, 2], "counts": [1, 9]}}), "do not add up"),
        ("a.json", coco_text({"segmentation": {"size": [10**6, 10**6], "counts": [10**12]}}), "the limit"),
    ],
)
def test_faults_are_named(tmp_path, name, text, message):
    write(tmp_path, {name: text})
    with pytest.raises(UserError, match=message):
        found_in(tmp_path / name, ["a.jpg", "b.jpg", "c.jpg"])


def test_coco_from_small_tools(tmp_path):
    outline = {"image_id": "1", "category_id": 1.0, "segmentation": [[1, 1], [5, 1], [5, 3], [1, 3]], "iscrowd": "0"}
    backwards = {"image_id": 1, "category_id": 1, "bbox": ["5", 3, -4, -2], "segmentation": [[]], "iscrowd": None}
    write(tmp_path, {"a.json": "\ufeff" + coco_text(annotations=[outline, backwards, outline | {"image_id": 9}])})
    db = tmp_path / "index.duckdb"
    add_dataset(db, tmp_path, {"a.jpg": (9, 9)})
    ingest_labels(tmp_path / "a.json", db=db)
    found = rows(db, "SELECT x, y, width, height, is_crowd, mask_pixels FROM objects ORDER BY object_key")
    assert [tuple(row.values()) for row in found] == [(1, 1, 4, 2, False, 8), (1, 1, 4, 2, False, None)]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "data.yaml"])
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(tmp_path, name, encoding):
    (tmp_path / name).write_text('{"names": ["café"]}', encoding=encoding)
    with pytest.raises(UserError, match="Save it as UTF-8"):
        found_in(tmp_path / name, ["a.jpg"])


@pytest.mark.parametrize("given", ["voc", "voc/2007_000032.xml"])
def test_pascal_voc_as_torchvision_reads_it(shared, tmp_path, given):
    from torchvision.datasets import VOCDetection

    path, db = shared / "files/labels" / given, tmp_path / "index.duckdb"
    files = sorted(path.glob("*.xml")) if path.is_dir() else [path]
    records = [VOCDetection.parse_voc_xml(ElementTree.parse(file).getroot())["annotation"] for file in files]
    add_dataset(db, tmp_path, {r["filename"]: (int(r["size"]["width"]), int(r["size"]["height"])) for r in records})
    ingest_labels(path, db=db)
    corners = """SELECT file_name, category, [x + 1, y + 1, x + o.width, y + o.height]
        FROM objects o JOIN images USING (image_key)"""
    assert sorted(tuple(row.values()) for row in rows(db, corners)) == sorted(
        (r["filename"], item["name"], [int(item["bndbox"][edge]) for edge in ("xmin", "ymin", "xmax", "ymax")])
        for r in records
        for item in r["object"]
    )


@pytest.mark.parametrize(
    ("root", "given"), [("VOC", "VOC"), ("VOC/JPEGImages", "VOC/Annotations"), ("VOC/JPEGImages", "VOC")]
)
def test_pascal_vocs_own_folders(root, given, tmp_path):
    write(tmp_path, {"VOC/Annotations/a.xml": "<annotation><object><name>cat</name></object></annotation>"})
    name = "JPEGImages/a.jpg" if root == "VOC" else "a.jpg"
    assert found_in(tmp_path / given, [name], tmp_path / root) == {name: {"cat"}}


@pytest.mark.parametrize(
    "classes",
    [
        {"cat/1.jpg": "cat", "dog/puppy/1.jpg": "dog", "loose.jpg": None},
        {"pets/cat/1.jpg": "cat", "pets/dog/1.jpg": "dog"},
        {"train/cat/1.jpg": "cat", "valid/dog/1.jpg": "dog", "test/1.jpg": None},
        {"train/1.jpg": "train", "bus/1.jpg": "bus"},
        {"n01/images/1.jpg": "n01", "n02/images/1.jpg": "n02"},
        {"gables/1.jpg": "gables"},
    ],
)
def test_a_class_for_each_subfolder(tmp_path, classes):
    write(tmp_path, {"pets.zip": "PK\x03\x04", "classes.txt": "cat\ndog"})
    expected = {name: {category} for name, category in classes.items() if category}
    for root in tmp_path, tmp_path / "pets.zip":
        assert found_in(root, list(classes), root) == expected


@pytest.mark.parametrize("names", [["1.jpg"], ["train/1.jpg", "val/1.jpg"], ["train/images/1.jpg", "val/images/2.jpg"]])
def test_folders_that_are_not_classes(tmp_path, names):
    with pytest.raises(UserError, match="Name a label file"):
        found_in(tmp_path, names, tmp_path)


def test_the_command_reports_both_counts_and_loads_no_torch(shared, tmp_path):
    db, labels = tmp_path / "index.duckdb", shutil.copy(shared / "files/labels/coco_compressed_rle.json", tmp_path)
    add_dataset(db, tmp_path, dict.fromkeys(["000000142238.jpg", "x.jpg", "y.jpg"], (640, 427)))
    arguments = [sys.executable, "-X", "importtime", "-m", "actdb", "ingest", "labels", labels, "--db", db]
    said = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "not in the dataset: 1. In the dataset but not labelled there: 2." in said
    assert " pycocotools\n" in said
    assert " torch\n" not in said
    assert "Nearest: pictures" in command("ingest", "labels", labels, "--db", db, "--dataset", "pics", expect=1).stderr

    script = """if True:
        import sys, pathlib
        from actdb.index import labels, reading
        with reading.reading(pathlib.Path(sys.argv[1])) as index:
            assert labels.objects_in(index, [2])[2][0].mask().size == (48, 149)
        assert not {"numpy", "pyarrow", "pycocotools"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, db], check=True)

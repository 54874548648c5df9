"""Zips, deep greys, copies and accents as people really have them."""

import io
import json
import os
import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
import tiny
from PIL import Image
from support import column, command, rows

import actdb


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zips_names_that_are_not_marked_as_utf_8(encoding, tmp_path):
    """`zip -r` and a Mac write the first, and old tools on Windows the second."""
    stand_in, name, db = b"@" * len("Bär".encode(encoding)), "Bär".encode(encoding), tmp_path / "index.duckdb"
    with zipfile.ZipFile(archive := tmp_path / "bears.zip", "w") as file:
        file.write(tiny.noise_folder(tmp_path / "noise", [1]) / "001.png", f"{stand_in.decode()}/1.png")
    archive.write_bytes(archive.read_bytes().replace(stand_in + b"/1.png", name + b"/1.png"))
    tiny.scan(archive, db, labels=archive, previews=False)
    assert rows(db, "SELECT file_name, categories FROM images") == [{"file_name": "Bär/1.png", "categories": ["Bär"]}]
    assert actdb.open(db).sheet("top_images", {"unit": "second:3"}).width > 100


def test_twelve_bits_in_sixteen_need_their_range_which_then_holds(tmp_path):
    deep, plain = tmp_path / "deep", tiny.noise_folder(tmp_path / "plain", range(2))
    deep.mkdir()
    for path in plain.iterdir():
        (grey := Image.open(path).convert("L")).save(path)
        Image.fromarray(np.rint(np.asarray(grey) * (4095 / 255)).astype(np.uint16)).save(deep / path.name)
    db, right = tmp_path / "deep.duckdb", tmp_path / "plain.duckdb"
    with pytest.raises(actdb.UserError, match=r"nearly black.*--white"):
        tiny.scan(deep, db)
    tiny.scan(deep, db, white=4095, layers=["first"], previews=False)
    tiny.scan(deep, db)
    tiny.scan(plain, right, previews=False)
    values = "SELECT max_value FROM activations WHERE layer = 'second' ORDER BY file_name, channel"
    assert column(db, values) == column(right, values)
    ours, theirs = (np.asarray(actdb.open(each).sheet("top_images", {"unit": "second:3"})) for each in (db, right))
    assert np.array_equal(ours[-120:], theirs[-120:])
    assert (
        actdb.verify(model=tiny.make(), db=db).problems == [] and "4095" in actdb.info(db=db)["Dataset deep"]["white"]
    )
    with pytest.raises(actdb.UserError, match="was read with white at 4095"):
        tiny.scan(deep, db, white=16383)


def test_copies_are_reported_and_a_sheet_can_show_each_once(tmp_path, capsys):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(3)), tmp_path / "index.duckdb"
    shutil.copyfile(folder / "001.png", folder / "again.png")
    tiny.scan(folder, db)
    assert "1 copy of other pictures, such as again.png of 001.png" in capsys.readouterr().err
    for options, said in {(): "Drew 4 rows", ("--unique",): "Drew 3 rows"}.items():
        sheet = ["sheet", "top_images", "unit=second:3", "-o", tmp_path / "sheet.png", "--db", db]
        assert said in command(*sheet, *options).stderr


def test_a_single_picture_and_a_name_typed_with_its_accent_composed(tmp_path):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb"
    stored = (folder / "001.png").rename(folder / unicodedata.normalize("NFD", "café.png"))
    assert tiny.scan(stored, db).images == 1
    assert tiny.scan(folder, db).images == 2
    assert rows(db, "image_units", image="café.png", layer="second")[0]["file_name"] == stored.name


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(1)), db := tmp_path / "index.duckdb")
    windows = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    for form in ("table", "json", "csv"):
        assert "é猫" in command("query", "SELECT 'é猫' AS word", "--format", form, "--db", db, **windows).stdout


VALUES = "SELECT max_value FROM activations JOIN images USING (image_key) ORDER BY sha256, channel"
LABELS = "SELECT categories FROM images ORDER BY sha256"
CLASSES = ["cat", "dog", "teddy bear"]


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    """Twelve pictures in a folder, and their index. Picture n is of class n % 3, but the last has no label."""
    folder = tiny.noise_folder(tmp_path_factory.mktemp("loose") / "noise", range(12))
    table = folder.parent / "labels.csv"
    table.write_text("file,label\n" + "".join(f"{n:03}.png,{CLASSES[n % 3]}\n" for n in range(11)))
    tiny.scan(folder, db := folder.parent / "index.duckdb", labels=table, previews=False)
    return sorted(folder.iterdir()), db


def as_parquet(files, folder):
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)})
    pictures = [{"bytes": file.read_bytes(), "path": file.name if n % 2 else None} for n, file in enumerate(files)]
    whole = datasets.Dataset.from_dict({"image": pictures, "label": [n % 3 for n in range(11)] + [-1]}, features)
    for number in range(2):
        whole.shard(2, number).to_parquet(folder / f"train-{number}.parquet", batch_size=4)


def as_webdataset(files, folder):
    import webdataset

    with webdataset.ShardWriter(str(folder / "shard-%d.tar"), maxcount=5, verbose=0) as shards:
        for n, file in enumerate(files):
            label = (
                {} if n == 11 else {"json": {"label": CLASSES[n % 3]}} if n % 2 else {"cls": CLASSES[n % 3].encode()}
            )
            shards.write({"__key__": f"part/{n}", "png": file.read_bytes(), "seg.png": files[0].read_bytes()} | label)


def as_image_folder(files, folder):
    for n, file in enumerate(files):
        (split := folder / ("train", "test")[n % 2]).mkdir(exist_ok=True)
        shutil.copyfile(file, split / f"{n // 2}.png")
        row = {"file_name": f"{n // 2}.png", "objects": {"bbox": []}, "label": CLASSES[n % 3] if n < 11 else None}
        with (split / "metadata.jsonl").open("a") as table:
            print(json.dumps(row), file=table)


@pytest.mark.parametrize("save", [as_parquet, as_webdataset, as_image_folder])
def test_a_packed_dataset_gives_what_its_loose_pictures_do(save, loose, tmp_path):
    (files, right), db = loose, tmp_path / "index.duckdb"
    (folder := tmp_path / "packed").mkdir()
    save(files, folder)
    tiny.scan(folder, db, labels=folder, previews=False)
    assert (column(db, VALUES), column(db, LABELS)) == (column(right, VALUES), column(right, LABELS))
    ours, theirs = (
        actdb.open(each).sheet("top_images", {"unit": "second:3", "k": 8, "containing": CLASSES}, tile=256)
        for each in (db, right)
    )
    assert np.array_equal(np.asarray(ours)[-250:], np.asarray(theirs)[-250:])
    assert tiny.scan(folder, db, labels=folder).scanned == 0
    assert actdb.verify(model=tiny.make(), db=db).recomputed
    if save is not as_image_folder:
        shard = min(folder.iterdir())
        assert tiny.scan(shard, tmp_path / "one.duckdb", labels=shard).images in (5, 6)
        shard.write_bytes(shard.read_bytes()[:700])
        with pytest.raises(actdb.UserError, match="is not a whole"):
            tiny.scan(folder, db)


def test_heic_is_read_upright(tmp_path):
    import pillow_heif

    picture, exif = tiny.noise_picture(0, (96, 64)), Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(picture).save(tmp_path / "phone.HEIC", quality=95, exif=exif.tobytes())
    tiny.scan(tmp_path / "phone.HEIC", db := tmp_path / "index.duckdb")
    [row] = rows(db, "SELECT width, height, jpeg FROM images JOIN _actdb_store.previews ON input_key = image_key")
    assert (row["width"], row["height"]) == (64, 96)
    assert np.abs(np.asarray(Image.open(io.BytesIO(row["jpeg"])), float) - np.rot90(picture, -1)).mean() < 6

"""Zips, deep greys, copies and accents as people really have them."""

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

"""No ordinary command loses rows, good pictures, or other people's access to the index."""

import io
import os
import shutil
import struct
import threading
import time
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pytest
import tiny
from PIL import Image, PngImagePlugin
from support import column, command, rows

import actdb

VALUES = "SELECT file_name, channel, max_value FROM activations WHERE scan = $scan ORDER BY ALL"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "index.duckdb"


@pytest.mark.parametrize("edited", [1, 4])
def test_an_edited_copy_does_not_take_the_place_of_an_unmounted_folder(edited, db, tmp_path):
    folder = tiny.noise_folder(tmp_path / "disk" / "train", range(10))
    first = tiny.scan(folder, db)
    before, copy = rows(db, VALUES, scan=first.scan), folder.rename(tmp_path / "edited")
    for number in range(edited):
        tiny.noise_picture(100 + number).save(copy / f"{number:03}.png")
    with pytest.raises(actdb.UserError, match=f"removes {edited} .*--yes"):
        tiny.scan(copy, db, dataset="train")
    with pytest.raises(actdb.UserError, match="To keep both, pass --dataset edited"):
        tiny.scan(copy, db)
    assert tiny.scan(copy, db, dataset="edited").images == 10
    assert rows(db, VALUES, scan=first.scan) == before


def test_pruning_most_of_a_scan_asks_first(db, tmp_path):
    folder = tiny.noise_folder(tmp_path / "noise", range(10))
    tiny.scan(folder, db)
    shutil.rmtree(folder)
    tiny.noise_folder(folder, [50])
    options = "--model", "tiny:make", "--layer", "second", "--prune", "--db", db
    said = command("ingest", "images", folder, *options, expect=1, cwd=Path(tiny.__file__).parent).stderr
    assert "removes 10" in said and "--yes" in said
    assert column(db, "SELECT count(*) FROM images") == [10]
    assert tiny.scan(folder, db, prune=True, yes=True).images == 1


def test_a_picture_that_becomes_damaged_is_ranked_or_skipped_but_not_both(db, tmp_path):
    def listed():
        sources = "top_images('second:3')", "skipped_images"
        return ["002.png" in column(db, f"SELECT file_name FROM {source}") for source in sources]

    folder = tiny.noise_folder(tmp_path / "noise", range(6))
    tiny.scan(folder, db)
    (folder / "002.png").write_bytes(b"\x89PNG")
    tiny.scan(folder, db)
    assert listed() == [True, False]
    tiny.scan(folder, db, prune=True)
    assert listed() == [False, True]


def test_a_renamed_picture_is_one_image_and_keeps_its_labels(db, tmp_path):
    folder, labels = tiny.noise_folder(tmp_path / "noise", range(3)), tmp_path / "labels.csv"
    labels.write_text("file,label\n000.png,dog\n001.png,cat\n")
    tiny.scan(folder, db, labels=labels)
    (folder / "001.png").rename(folder / "renamed.png")
    assert tiny.scan(folder, db, labels=labels).scanned == 0
    assert sorted(column(db, "SELECT file_name FROM top_images('second:3')")) == ["000.png", "002.png", "renamed.png"]
    assert column(db, "SELECT category FROM labels JOIN images USING (image_key) ORDER BY file_name") == ["dog", "cat"]


def zipped(tmp_path, count):
    return shutil.make_archive(tmp_path / "noise", "zip", tiny.noise_folder(tmp_path / "noise", range(count)))


def test_threads_never_read_a_zip_at_once(db, tmp_path, monkeypatch):
    """Some releases of Python 3.12 and 3.13 lose their place in a ZipFile that two threads read."""
    read, busy = zipfile.ZipFile.read, threading.Lock()

    def as_those_pythons(archive, name):
        if not busy.acquire(blocking=False):
            raise zipfile.BadZipFile("Bad CRC-32")
        try:
            time.sleep(0.005)
            return read(archive, name)
        finally:
            busy.release()

    monkeypatch.setattr(zipfile.ZipFile, "read", as_those_pythons)
    assert tiny.scan(zipped(tmp_path, 40), db).images == 40


def test_a_file_skipped_for_a_passing_fault_is_tried_again(db, tmp_path, monkeypatch):
    archive, read = zipped(tmp_path, 3), zipfile.ZipFile.read
    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "read", lambda self, name: b"" if name == "001.png" else read(self, name))
        assert tiny.scan(archive, db).skipped == 1
    again = tiny.scan(archive, db)
    assert (again.images, again.skipped) == (3, 0)


def test_odd_or_large_metadata_costs_no_picture(db, tmp_path):
    folder, picture = tiny.noise_folder(tmp_path / "pictures", []), tiny.noise_picture(0)
    # Orientation 6, and a resolution that is text where a fraction belongs.
    tags = struct.pack("<HHHIHHHHI4sI", 2, 0x0112, 3, 1, 6, 0, 0x011A, 2, 4, b"abc\0", 0)
    picture.save(folder / "odd.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    stored = io.BytesIO()
    picture.save(stored, "JPEG")
    Image.fromarray(np.rot90(np.asarray(Image.open(stored)), -1)).save(folder / "upright.png")
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<x/>" * 500_000, zip=True)
    Image.open(folder / "upright.png").save(folder / "xmp.png", pnginfo=text)
    assert tiny.scan(folder, db).images == 3
    assert column(db, "SELECT count(DISTINCT max_value) FROM activations GROUP BY channel") == [1] * 20


def test_compact_keeps_the_group_and_the_mode(db, tmp_path):
    groups = [group for group in (os.getgroups() if os.geteuid() else [4321]) if group != os.getegid()]
    if not groups:
        pytest.skip("needs a second group")
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), db)
    os.chown(db, -1, groups[0])
    db.chmod(0o660)
    command("compact", "--db", db)
    assert (db.stat().st_gid, db.stat().st_mode & 0o777) == (groups[0], 0o660)


def test_compact_keeps_a_table_that_refers_to_itself(db, tmp_path):
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), db)
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE tree (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES tree (id))")
        for row in [(3, None), (1, 3), (2, 1)]:
            connection.execute("INSERT INTO tree VALUES (?, ?)", row)
    command("compact", "--db", db)
    assert column(db, "SELECT parent FROM tree ORDER BY id") == [3, 1, None]
    with duckdb.connect(db) as connection, pytest.raises(duckdb.ConstraintException):
        connection.execute("INSERT INTO tree VALUES (4, 99)")

"""Running an ingest again, after the pictures, the folder or the weights have changed."""

import json
import os
import shutil
import subprocess
import sys

import duckdb
import pytest
import tiny
from support import column, command, contents, rows

import actdb
from actdb.index import upkeep

VALUES = "SELECT * EXCLUDE (image_key, scan) FROM activations WHERE scan = $scan ORDER BY ALL"


@pytest.fixture
def folder(tmp_path):
    return tiny.noise_folder(tmp_path / "train" / "images", range(6))


@pytest.fixture
def db(folder, tmp_path):
    tiny.scan(folder, tmp_path / "index.duckdb")
    return tmp_path / "index.duckdb"


def keys(db, scan="Tiny-images"):
    return {row["file_name"]: row["image_key"] for row in rows(db, "FROM activations WHERE scan = $scan", scan=scan)}


def test_the_same_ingest_again_loads_no_model_and_leaves_the_file_alone(shared, weights, small_photos, tmp_path):
    db, labels = tmp_path / "index.duckdb", shared / "coco" / "instances_boxes.json"
    actdb.ingest_images(small_photos, weights=weights, labels=labels, db=db)
    before = db.read_bytes()
    call = (
        f"actdb.ingest_images({str(small_photos)!r}, weights={str(weights)!r}, labels={str(labels)!r}, db={str(db)!r})"
    )
    script = f"import actdb, sys; {call}; assert not {{'torch', 'onnxruntime'}} & set(sys.modules)"
    assert (
        "Nothing was new"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stderr
    )
    assert db.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.duckdb", "photos"]


def test_new_pictures_and_layers_end_as_one_scan_of_everything_would(folder, db, tmp_path):
    first_keys = keys(db)
    tiny.noise_folder(folder, [10, 11])
    assert tiny.scan(folder, db, layers=["first"]).scanned == 8
    tiny.noise_folder(folder, [7])
    assert tiny.scan(folder, db, layers=[]).scanned == 1
    tiny.scan(folder, tmp_path / "whole.duckdb", layers=["first", "second"])
    assert rows(db, VALUES, scan="Tiny-images") == rows(tmp_path / "whole.duckdb", VALUES, scan="Tiny-images")
    assert first_keys.items() <= keys(db).items()


def test_a_changed_picture_replaces_the_old_one_in_this_scan_only(folder, db):
    other = {"model": (tiny.Tiny(1), tiny.PREPROCESSING), "scan": "other"}
    tiny.scan(folder, db, **other)
    old_key, old_rows = keys(db)["002.png"], rows(db, VALUES, scan="other")
    shutil.copyfile(folder / "004.png", folder / "002.png")
    assert tiny.scan(folder, db).scanned == 1

    new_key = keys(db)["002.png"]
    assert new_key != old_key == keys(db, "other")["002.png"] and rows(db, VALUES, scan="other") == old_rows
    twins = "SELECT list(max_value ORDER BY channel) FROM activations WHERE scan <> 'other' AND file_name IN ('002.png', '004.png') GROUP BY file_name"  # noqa: E501
    assert column(db, twins)[0] == column(db, twins)[1]
    assert {old_key, new_key} <= set(column(db, "SELECT input_key FROM _actdb_store.previews"))

    tiny.scan(folder, db, **other)
    assert keys(db, "other")["002.png"] == new_key
    assert old_key not in column(db, "SELECT image_key FROM images UNION SELECT input_key FROM _actdb_store.previews")
    assert actdb.verify(sample=0, db=db).problems == []


def test_an_edit_that_keeps_the_size_and_the_time_is_seen_and_a_touch_is_not_one(tmp_path):
    folder, db = tmp_path / "images", tmp_path / "index.duckdb"
    folder.mkdir()
    tiny.noise_picture(0).save(folder / "a.bmp")
    tiny.scan(folder, db)
    (folder / "a.bmp").touch()
    assert tiny.scan(folder, db).scanned == 0
    status = (folder / "a.bmp").stat()
    tiny.noise_picture(1).save(folder / "a.bmp")
    os.utime(folder / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert tiny.scan(folder, db).scanned == 1


@pytest.mark.parametrize("new_name", ["images", "renamed"])
def test_a_moved_folder_is_recognised_by_its_contents(folder, db, tmp_path, new_name):
    moved = shutil.copytree(folder, tmp_path / new_name)
    shutil.rmtree(folder)
    summary = tiny.scan(moved, db)
    assert (summary.dataset, summary.scanned) == ("images", 0)
    assert column(db, "SELECT location FROM datasets") == [str(moved)]


def test_missing_files_and_an_unmounted_folder_delete_nothing_until_asked(folder, db):
    (folder / "001.png").unlink()
    (folder / "002.png").write_bytes(b"no longer a picture")
    summary = tiny.scan(folder, db)
    assert (summary.images, summary.missing, summary.skipped) == (6, 1, 0)
    hidden = folder.rename(folder.with_name("elsewhere"))
    folder.mkdir()
    with pytest.raises(actdb.UserError, match="has no JPEG"):
        tiny.scan(folder, db, prune=True)
    hidden.replace(folder)
    assert len(keys(db)) == 6
    tiny.noise_folder(folder, [2])
    summary = tiny.scan(folder, db, prune=True)
    assert (summary.images, summary.skipped) == (5, 0) and "001.png" not in column(db, "SELECT file_name FROM images")


@pytest.mark.parametrize("seeds", [range(10, 16), range(20)], ids=["other pictures", "these and more"])
@pytest.mark.parametrize("same_names", [True, False])
def test_another_folder_of_the_same_name_never_merges(db, tmp_path, seeds, same_names):
    other = tiny.noise_folder(tmp_path / "val" / "images", seeds)
    if same_names:
        for number, path in enumerate(sorted(other.iterdir())):
            path.rename(other / f"{number:03}.png")
    before = contents(db)
    with pytest.raises(actdb.UserError, match="new name with --dataset"):
        tiny.scan(other, db)
    assert contents(db) == before
    assert tiny.scan(other, db, dataset="val").scan == tiny.scan(other, db).scan == "Tiny-val"


def test_other_weights_or_preprocessing_under_one_name_never_merge(folder, db):
    with pytest.raises(actdb.UserError, match="has other weights"):
        tiny.scan(folder, db, model=(tiny.Tiny(1), tiny.PREPROCESSING))
    with pytest.raises(actdb.UserError, match="another model or preprocessing"):
        tiny.scan(folder, db, preprocessing=actdb.Preprocessing(32, (32, 32)))


def test_previews_can_be_left_out_and_added_later(folder, tmp_path):
    db = tmp_path / "bare.duckdb"
    tiny.scan(folder, db, previews=False)
    assert column(db, "SELECT previews FROM datasets") == [0]
    before = rows(db, VALUES, scan="Tiny-images")
    tiny.scan(folder, db, previews=True)
    assert column(db, "SELECT previews FROM datasets") == [6] and rows(db, VALUES, scan="Tiny-images") == before


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("UPDATE peaks SET max_value = max_value + 0.05 WHERE channel = 3", "wrong max"),
        ("UPDATE peaks SET min_position = (min_position + 3) % 49", "wrong place of a min"),
        ("UPDATE peaks SET max_position = 99 WHERE channel = 3", "impossible value or place"),
        ("DELETE FROM peaks WHERE channel = 3 AND input_key % 2 = 0", "do not all have the same images"),
        ("DELETE FROM inputs WHERE name = '001.png'", "input_key that stands for nothing"),
    ],
)
def test_verify_finds_damage(db, damage, problem):
    verdict = actdb.verify(model=tiny.make(), db=db)
    assert (verdict.problems, verdict.recomputed) == ([], ["6 images of the scan Tiny-images"])
    with duckdb.connect(db) as connection:
        connection.execute(f"USE _actdb_store; {damage}")
    assert problem in " ".join(actdb.verify(model=tiny.make(), db=db).problems)


def test_verify_runs_no_code_that_the_file_names_and_says_what_it_left_out(db):
    assert "NOT recomputed: the scan Tiny-images" in command("verify", "--db", db).stdout


def test_drop_asks_first_and_compact_gives_the_space_back(folder, db, tmp_path):
    labels = {
        "images": [{"id": 1, "file_name": "000.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    actdb.ingest_labels(tmp_path / "labels.json", db=db)
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE mine AS SELECT 1 AS one; COMMENT ON TABLE mine IS 'kept'")
    before = contents(db)
    tiny.scan(tiny.noise_folder(tmp_path / "secret-pictures", range(100, 300)), db)
    tiny.scan(folder, db, model=(tiny.Tiny(1), tiny.PREPROCESSING), scan="other")
    upkeep.set_default(db, "other")

    assert "200 images" in command("drop", "scan", "Tiny-secret-pictures", "--db", db, input="n\n", expect=1).stderr
    assert len(column(db, "FROM scans")) == 3
    command("drop", "dataset", "secret-pictures", "--no-compact", "--db", db, input="y\n")
    command("drop", "scan", "other", "--yes", "--no-compact", "--db", db)
    size = db.stat().st_size
    db.chmod(0o600)
    command("compact", "--db", db)
    assert db.stat().st_size < size and b"secret-pictures" not in db.read_bytes() and db.stat().st_mode & 0o777 == 0o600
    assert {table for table, rows in contents(db).items() if rows != before[table]} == {"_actdb_store.about"}
    assert len(rows(db, "top_images", unit="second:1")) == 6
    assert column(db, "SELECT comment FROM duckdb_tables() WHERE table_name = 'mine'") == ["kept"]
    upkeep.drop(db, "labels", "labels.json")
    assert column(db, "SELECT DISTINCT categories FROM images") == [None]

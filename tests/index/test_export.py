"""`actdb export`, read back without DuckDB."""

import io
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from labels_support import add_dataset, add_scan
from PIL import Image
from support import command

import actdb


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    db = tmp_path_factory.mktemp("export") / "actdb.duckdb"
    add_scan(db, add_dataset(db, db.parent, {f"{n}.jpg": (64, 48) for n in range(5)}))
    with duckdb.connect(db) as connection:
        connection.execute(
            """CREATE TABLE "../my picks" AS SELECT 12345678901234567890123::HUGEINT AS large;
            CREATE VIEW broken AS SELECT error('no') AS nothing FROM images"""
        )
    return db


@pytest.fixture
def db(pristine, tmp_path):
    return shutil.copyfile(pristine, tmp_path / "actdb.duckdb")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_view_comes_back_as_it_was_and_pictures_only_when_asked(coco_index, tmp_path):
    command("export", tmp_path / "it's new", "--db", coco_index)
    files = {path.stem: path for path in (tmp_path / "it's new").iterdir()}
    assert {"scans", "images", "labels", "objects", "activations", "bigrams", "notes"} <= files.keys()
    assert "previews" not in files
    with actdb.open(coco_index) as index:
        for name, order in (("activations", ["channel", "image_key"]), ("images", ["image_key"]), ("scans", ["scan"])):
            written, held = pq.read_table(files[name]), index.query(f"FROM {name} ORDER BY {', '.join(order)}")
            assert written.sort_by([(column, "ascending") for column in order]).cast(held.schema).equals(held)

    written = actdb.export(tmp_path / "pictures", only=["Images"], pictures=True, db=coco_index)
    assert {path.name: count for path, count in written.items()} == {"images.parquet": 600, "previews.parquet": 600}
    jpeg = pq.read_table(tmp_path / "pictures" / "previews.parquet")["jpeg"][0].as_py()
    assert Image.open(io.BytesIO(jpeg)).format == "JPEG"


def test_own_tables_are_exact_and_stay_in_the_folder(db, tmp_path):
    actdb.export(tmp_path / "out", db=db)
    (row,) = pq.read_table(tmp_path / "out" / "%2E%2E%2Fmy picks.parquet").to_pylist()
    assert row["large"] == 12345678901234567890123
    assert sorted(path.name for path in tmp_path.iterdir()) == ["actdb.duckdb", "out"]


def test_nothing_is_overwritten_unasked_or_by_an_export_that_fails(db, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "scans.parquet").write_text("mine")
    (out / "readme.txt").write_text("mine too")
    before = contents(out)
    assert "--overwrite" in command("export", out, "--db", db, expect=1).stderr
    command("export", out, "--only", "scans,broken", "--overwrite", "--db", db, expect=1)
    assert "Nearest: scans" in command("export", out, "--only", "scan", "--db", db, expect=1).stderr
    assert "is a file" in command("export", db, "--overwrite", "--db", db, expect=1).stderr
    assert contents(out) == before
    command("export", out, "--overwrite", "--db", db)
    assert pq.read_table(out / "scans.parquet")["scan"].to_pylist() == ["scan"]
    assert (out / "readme.txt").read_text() == "mine too"

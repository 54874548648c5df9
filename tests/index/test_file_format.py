"""Old files open whole, newer and foreign ones are left alone, and a migration is all or nothing."""

import json
import lzma

import duckdb
import pytest
import tiny
from released_formats import FIXTURES, digest
from support import column, command, rows

import actdb
from actdb.index import connection, objects, upkeep
from actdb.index.migrated_copy import copies_folder
from actdb.index.migrations import MIGRATIONS

RELEASED = [1]
SCHEMA = """SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns()
    WHERE schema_name = '_actdb_store' ORDER BY ALL"""


def unpacked(version, folder):
    db = folder / "old.duckdb"
    db.write_bytes(lzma.decompress((FIXTURES / f"format-{version}.duckdb.xz").read_bytes()))
    return db


def assert_whole(db, version):
    with actdb.open(db) as index:
        for source, held in json.loads((FIXTURES / f"format-{version}.json").read_bytes()).items():
            columns = held.pop("columns")
            assert held["rows"] and digest(index, source, columns) == held, source
        assert index.query("top_images", {"unit": "second:3", "excluding": ["cat"]}).num_rows == 3
        assert index.sheet("top_images", {"unit": "second:3"}).width > 6 * 128


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_format_opens_whole_before_and_after_an_upgrade(version, tmp_path):
    db = unpacked(version, tmp_path)
    before = db.read_bytes()
    assert_whole(db, version)
    assert f"version {version}" in command("info", "--db", db).stdout
    assert db.read_bytes() == before and list(tmp_path.iterdir()) == [db]
    assert list(copies_folder().rglob(db.name)) and copies_folder().stat().st_mode & 0o077 == 0
    command("upgrade", "--db", db)
    assert not list(copies_folder().rglob(db.name))
    assert_whole(db, version)
    command("verify", "--sample", "0", "--db", db)
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "new.duckdb")
    assert rows(db, SCHEMA) == rows(tmp_path / "new.duckdb", SCHEMA), "a change of schema needs a migration"


def test_a_migration_is_one_transaction_and_any_write_makes_it(tmp_path, monkeypatch):
    db, migration = unpacked(1, tmp_path), MIGRATIONS[2]

    def stored(sql):
        with duckdb.connect(db, read_only=True) as plain:
            return plain.execute(sql).fetchall()

    before = stored(SCHEMA)
    monkeypatch.setitem(
        MIGRATIONS, 2, lambda connection: (migration(connection), connection.execute("SELECT error('half way')"))
    )
    for write in (lambda: upkeep.upgrade(db), lambda: actdb.set_note("second:2", "new", db=db)):
        with pytest.raises(actdb.UserError, match="half way"):
            write()
        assert stored(SCHEMA) == before and stored("SELECT format_version FROM _actdb_store.about") == [(1,)]
    monkeypatch.undo()
    actdb.set_note("second:3", "a note", db=db)
    assert stored("SELECT format_version FROM _actdb_store.about") == [(connection.FORMAT_VERSION,)]
    assert_whole(db, 1)


def test_an_ingest_carries_on_a_scan_of_format_1_only_with_the_model_that_made_it(tmp_path):
    db, pictures = unpacked(1, tmp_path), tiny.noise_folder(tmp_path / "noise", range(7))
    ablated = tiny.Tiny()
    ablated.first.register_forward_hook(lambda module, given, output: output * 0)
    with pytest.raises(actdb.UserError, match="cannot be shown to give its values"):
        tiny.scan(pictures, db, model=(ablated, tiny.PREPROCESSING), scan="tiny", dataset="noise")
    summary = tiny.scan(pictures, db, dataset="noise")
    assert (summary.scan, summary.images) == ("tiny", 7)
    assert actdb.get_note("second:3", db=db) == "a note" and len(rows(db, "best", unit="second:3")) == 2
    assert actdb.verify("tiny", model=tiny.make(), db=db).problems == []
    assert tiny.scan(pictures, db).scanned == 0


def test_a_model_and_its_ablation_that_format_1_took_for_one_are_parted(tmp_path):
    db, pictures, ablated = tmp_path / "index.duckdb", tiny.noise_folder(tmp_path / "noise", range(3)), tiny.Tiny()
    ablated.first.register_forward_hook(lambda module, given, output: output * 0.5)
    models = {"plain": tiny.make(), "ablated": (ablated, tiny.PREPROCESSING)}
    for name, model in models.items():
        tiny.scan(pictures, db, model=model, scan=name)
    actdb.set_note("second:3", "a note", scan="plain", db=db)
    with duckdb.connect(db) as as_migrated:
        as_migrated.execute(
            """DELETE FROM _actdb_store.models WHERE model_fingerprint <> files_fingerprint;
            UPDATE _actdb_store.models SET response = NULL;
            UPDATE _actdb_store.scans SET model_fingerprint = (SELECT model_fingerprint FROM _actdb_store.models)"""
        )
    tiny.noise_folder(pictures, [3])
    for name, model in models.items():
        assert tiny.scan(pictures, db, model=model).scan == name
        assert actdb.get_note("second:3", scan=name, db=db) == "a note"
    with pytest.raises(actdb.UserError, match="computes other values"):
        tiny.scan(pictures, db, scan="ablated")


def test_private_macros_are_made_again_by_other_code_or_by_an_upgrade(tmp_path, monkeypatch):
    db, scripts = tmp_path / "index.duckdb", objects.helper_scripts()
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), db)
    for answer in (1, 2):
        newer = [*scripts, f"CREATE OR REPLACE MACRO _actdb_store.answer() AS {answer}"]
        monkeypatch.setattr(objects, "helper_scripts", newer.copy)
        actdb.set_note("second:3", "any write", db=db)
        assert column(db, "SELECT _actdb_store.answer()") == [answer]
    with duckdb.connect(db) as meddler:
        meddler.execute("DROP MACRO _actdb_store.answer")
    upkeep.upgrade(db)
    assert column(db, "SELECT _actdb_store.answer()") == [2]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE SCHEMA _actdb_store; CREATE TABLE _actdb_store.about AS SELECT 99 AS format_version", "a newer actdb"),
        ("CREATE TABLE accounts AS FROM range(3)", "not an actdb index"),
        (None, "Cannot open"),
    ],
)
def test_a_file_that_is_not_ours_to_change_is_refused_untouched(sql, message, tmp_path):
    pictures, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "theirs.duckdb"
    if sql:
        with duckdb.connect(db) as theirs:
            theirs.execute(sql)
    else:
        db.write_text("a letter\n" * 1000)
    before = db.read_bytes()
    for arguments in (["info"], ["upgrade"], ["compact"], ["query", "SELECT 1"]):
        assert message in command(*arguments, "--db", db, expect=1).stderr
    with pytest.raises(actdb.UserError, match=message):
        tiny.scan(pictures, db)
    assert db.read_bytes() == before and sorted(tmp_path.iterdir()) == [pictures, db]

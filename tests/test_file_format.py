"""Old files open whole, newer and foreign ones are left alone, and a migration is all or nothing."""

import json
import lzma

import duckdb
import pytest
import tiny
from released_formats import FIXTURES, digest
from support import column, command, contents, rows

import actdb
from actdb.index import connection, objects, upkeep, writing

RELEASED = range(1, connection.FORMAT_VERSION + 1)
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
    assert_whole(db, version)
    command("upgrade", "--db", db)
    assert_whole(db, version)
    command("verify", "--sample", "0", "--db", db)
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "new.duckdb")
    assert rows(db, SCHEMA) == rows(tmp_path / "new.duckdb", SCHEMA), "a change of schema needs a migration"


def test_a_migration_is_one_transaction_and_keeps_what_users_made(tmp_path, monkeypatch):
    now = connection.FORMAT_VERSION
    db, script = unpacked(now, tmp_path), tmp_path / f"{now + 1}.sql"
    before = contents(db)
    monkeypatch.setattr(connection, "FORMAT_VERSION", now + 1)
    monkeypatch.setattr(writing, "MIGRATIONS", tmp_path)
    script.write_text("ALTER TABLE _actdb_store.notes ADD COLUMN author VARCHAR; SELECT error('half way')")
    with pytest.raises(actdb.UserError, match="half way"):
        upkeep.upgrade(db)
    assert contents(db) == before
    script.write_text("ALTER TABLE _actdb_store.notes ADD COLUMN author VARCHAR")
    assert upkeep.upgrade(db) == (now, now + 1)
    assert column(db, "SELECT author FROM _actdb_store.notes") == [None]
    assert_whole(db, now)


def test_private_macros_are_made_again_by_other_code_or_by_an_upgrade(tmp_path, monkeypatch):
    db, scripts = unpacked(connection.FORMAT_VERSION, tmp_path), objects.helper_scripts()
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

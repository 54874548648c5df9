"""Imitations of Windows and of a network disk. Neither has been run."""

import errno
import mimetypes
from pathlib import Path
from types import SimpleNamespace

import duckdb
import psutil
import pytest
import tiny
from support import contents

import actdb
from actdb.explorer import app
from actdb.index.connection import attach


@pytest.fixture
def db(tmp_path):
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb")
    return tmp_path / "index.duckdb"


def test_compact_where_an_open_file_cannot_be_replaced(db, monkeypatch):
    def replace(draft, target, real=Path.replace):
        if {str(draft), str(target)} & {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(errno.EACCES, "The process cannot access the file")
        return real(draft, target)

    before, inode = contents(db), db.stat().st_ino
    monkeypatch.setattr(Path, "replace", replace)
    actdb.compact(db=db)
    assert contents(db) == before and db.stat().st_ino != inode


def test_scripts_keep_their_media_type_whatever_the_registry_says(db, monkeypatch):
    mimetypes.add_type("text/plain", ".js")
    monkeypatch.setattr(app, "Workers", lambda *arguments, **options: None)
    with app.create_app(db, "token", app.Limits(1, 1), 1).test_client().get("/static/controls.js") as reply:
        assert reply.mimetype == "text/javascript"


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (errno.ENOLCK, "No locks available"),
        (errno.ENOSYS, "Function not implemented"),
        (errno.EOPNOTSUPP, "File locks are not supported for this file system"),
    ],
)
def test_a_disk_without_locks_is_named_as_the_cause(number, words, tmp_path, monkeypatch):
    def refuse_in_duckdb(sql):
        raise duckdb.IOException(f'IO Error: Could not set lock on file "a.duckdb": {words}')

    def refuse(*arguments):
        raise OSError(number, words)

    with pytest.raises(actdb.UserError, match="has no file locks"):
        attach(SimpleNamespace(execute=refuse_in_duckdb), tmp_path / "a.duckdb", read_only=True)
    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(actdb.UserError, match="has no file locks"):
        tiny.scan(tmp_path, tmp_path / "a.duckdb")

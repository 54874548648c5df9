"""`import actdb` offers what the commands do, with types."""

import os
import subprocess
import sys

import pytest
import tiny
from support import column

import actdb


def test_each_model_has_its_own_default_scan_and_the_rest_of_upkeep_works(tmp_path):
    db, other = tmp_path / "index.duckdb", (tiny.Tiny(seed=1), tiny.PREPROCESSING)
    for name, seeds in {"a": range(2), "b": range(2, 4)}.items():
        folder = tiny.noise_folder(tmp_path / name, seeds)
        tiny.scan(folder, db, scan=f"one-{name}", layers=["first", "second"])
        tiny.scan(folder, db, scan=f"other-{name}", model=other, layers=["second", "head"])

    def meant():
        return [column(db, f"SELECT scan FROM unit_summary('{layer}:0')")[0] for layer in ("first", "second", "head")]

    actdb.default("one-a", db=db)
    assert actdb.default("other-b", db=db) == {"scan": ["other-b", "one-a"], "run": []}
    assert meant() == ["one-a", "other-b", "other-b"]
    actdb.default("one-b", db=db)
    assert meant() == ["one-b", "one-b", "other-b"]
    actdb.drop("scan", "one-b", compact=False, db=db)
    assert meant() == ["one-a", "other-b", "other-b"]
    assert "Scan other-b (default)" in actdb.info(db=db)
    assert actdb.compact(db=db)[1] == db.stat().st_size and actdb.upgrade(db=db) == (2, 2)
    assert actdb.default(clear=True, db=db)["scan"] == []
    with pytest.raises(actdb.UserError, match="Say which scan"):
        meant()


def test_a_type_checker_sees_the_exports(tmp_path):
    (tmp_path / "mine.py").write_text("import actdb\nsize: str = actdb.compact()\nactdb.no_such_name\n")
    arguments = ["-m", "mypy", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports", "mine.py"]
    environment = os.environ | {"MYPYPATH": actdb.__path__[0].removesuffix("actdb")}
    said = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "tuple[int, int]" in said.stdout and "no_such_name" in said.stdout

"""Each command that actdb suggests runs as it is shown, from any folder, and does what it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import bigram_support
import pytest
import tiny
from explorer_support import serving
from support import BIN, column, command, rows

import actdb

ROOT = Path(__file__).resolve().parents[1]


def run_as_shown(text, tmp_path):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", text], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def advice(db, query, **params):
    with pytest.raises(actdb.UserError) as raised:
        rows(db, query, **params)
    return re.search("`(actdb [^`]*)`", str(raised.value))[1]


@pytest.fixture
def db(tmp_path):
    (tmp_path / "my work").mkdir()
    return tmp_path / "my work" / "it's.duckdb"


def test_the_unit_pages_note_goes_to_the_model_shown(db, tmp_path):
    folder = tiny.noise_folder(tmp_path / "noise", range(3))
    for seed, scan in enumerate(["first", "second try"]):
        tiny.scan(folder, db, model=(tiny.Tiny(seed), tiny.PREPROCESSING), scan=scan)
    command("default", "first", "--db", db)
    actdb.set_note("second:3", "mine", db=db)
    with serving(db) as site:
        page = site.get("/unit", unit="second:3", scan="second try").text
    run_as_shown(re.search("<code>(actdb note .*?)</code>", page)[1], tmp_path)
    assert column(db, "SELECT note FROM notes ORDER BY scan") == ["mine", "TEXT"]


def test_a_querys_advice_adds_what_the_query_lacked(db, weights, small_photos, tmp_path):
    actdb.ingest_images(small_photos, weights=weights, layers="3a", scan="my scan", db=db)
    for query in ("unit_inputs", "weighted_inputs"):
        run_as_shown(advice(db, query, unit="3a:1"), tmp_path)
        assert rows(db, query, unit="3a:1")


@pytest.mark.parametrize(
    "params", [{"neuron": 7, "confirmed_only": False}, {"min_margin": 2.5, "confirmed_only": False}, {}]
)
def test_advice_about_a_run_keeps_its_model_and_settings(params, db, tmp_path):
    model = bigram_support.save_model(tmp_path / "my model")
    bigram_support.ingest(model, db, run="mine", confirm=False, vocab=400, context="ab 'cd")
    params = params | {"min_contribution": None, "shape": "any"}
    run_as_shown(advice(db, "known_bigrams", **params), tmp_path)
    runs = rows(
        db, "SELECT run, (model, head, self_head, position, vocab, context) AS kept FROM runs ORDER BY run = 'mine'"
    )
    assert runs[0]["kept"] == runs[-1]["kept"]
    assert rows(db, "known_bigrams", **params, run=runs[0]["run"])


def test_make_takes_no_python_that_is_too_old(tmp_path):
    """Here python3 is one that fails the test of its version, and an earlier .venv was made with it."""
    for old in (tmp_path / "bin" / "python3", tmp_path / ".venv" / "bin" / "python"):
        old.parent.mkdir(parents=True)
        old.write_text("#!/bin/sh\nexit 1\n")
        old.chmod(0o755)
    arguments = [shutil.which("make"), "-f", ROOT / "Makefile", "venv"]
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "bin")}, "capture_output": True, "text": True}
    assert "needs Python 3.14" in subprocess.run(arguments, **options).stderr
    (tmp_path / "bin" / "python3.14").symlink_to(Path(sys.executable).resolve())
    assert subprocess.run(arguments, **options).returncode == 0
    subprocess.run([tmp_path / ".venv" / "bin" / "python", "-m", "pip", "--version"], check=True)

import csv
import io
import json
import os
import pty
import subprocess

import duckdb
import pyarrow.parquet as pq
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from support import BIN, command

import actdb
from actdb.index.formats import write_csv, write_json
from actdb.index.questions import Result
from actdb.render.table import table_text, text_width

MEMORY = duckdb.connect()


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    root = tmp_path_factory.mktemp("formats")
    tiny.scan(tiny.noise_folder(root / "noise", range(8)), root / "index.duckdb")
    return root / "index.duckdb"


def test_json_and_parquet_are_exact(db, tmp_path):
    sql = "SELECT *, 9007199254740993::HUGEINT AS big FROM activations ORDER BY ALL"
    expected = actdb.open(db).query(sql).to_pylist()
    assert json.loads(command("query", sql, "--format", "json", "--db", db).stdout) == expected
    command("query", sql, "-o", tmp_path / "rows.jsonl", "--db", db)
    assert [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()] == expected
    command("query", sql, "-o", tmp_path / "it's.parquet", "--db", db)
    assert pq.read_table(tmp_path / "it's.parquet").to_pylist() == expected


def test_json_is_valid_with_nan_and_with_no_rows():
    for sql, expected in [("SELECT 'nan'::DOUBLE a, 'NaN\"' b", [{"a": "NaN", "b": 'NaN"'}]), ("FROM range(0)", [])]:
        write_json(Result(MEMORY, sql, {}), out := io.StringIO())
        assert json.loads(out.getvalue()) == expected


def test_csv_guards_text_but_not_numbers_and_says_so(db):
    done = command("query", "SELECT '=1+1' AS \"@a\", -1 AS b, ' -x' AS c; -- done", "--format", "csv", "--db", db)
    assert list(csv.reader(io.StringIO(done.stdout))) == [["'@a", "b", "c"], ["'=1+1", "-1", "' -x"]]
    assert "3 cells" in done.stderr


@given(st.text(st.sampled_from("=+-@ \t\r\n,;\"'aé")))
def test_any_text_comes_back_from_csv_and_never_as_a_formula(text):
    guarded = write_csv(Result(MEMORY, "SELECT $text::VARCHAR AS a, 1 AS b", {"text": text}), out := io.StringIO())
    (_, (cell, _)) = csv.reader(io.StringIO(out.getvalue(), newline=""))
    assert cell == "'" * guarded + text and not cell.lstrip().startswith(tuple("=+-@"))


@pytest.mark.parametrize("format", ["table", "csv", "jsonl"])
def test_a_stream_is_never_cut_off(db, format):
    assert "24999" in command("query", "FROM range(25000)", "--format", format, "--db", db).stdout.splitlines()[-1]


def test_a_terminal_table_says_when_it_is_cut_and_shows_control_codes_as_text(db):
    leader, follower = pty.openpty()
    sql = "SELECT range, chr(27) || '[2J' AS clears FROM range(500)"
    process = subprocess.Popen([BIN / "actdb", "query", sql, "--db", db], stdout=follower)
    os.close(follower)
    shown = b""
    while b"Cut off after 100 rows" not in shown:
        shown += os.read(leader, 65536)
    assert process.wait() == 0 and b"\x1b" not in shown and rb"\x1b[2J" in shown


@given(
    st.lists(st.tuples(st.text("ab 猫é\n"), st.floats(), st.text("xy", max_size=90)), max_size=4), st.integers(30, 100)
)
def test_a_table_fits_its_terminal(rows, width):
    lines = table_text(["text", "number", "long"], rows, width).splitlines()
    if len(rows) == 1 and lines[1].startswith("number"):  # One wide row goes down the page, and loses nothing.
        assert [line.split()[0] for line in lines] == ["text", "number", "long"] and rows[0][2] in lines[2]
        return
    rule = next(number for number, line in enumerate(lines) if line.startswith("─"))
    assert all(text_width(line) <= width for line in lines[rule - 1 : rule + 1 + len(rows)])


def test_a_failed_query_leaves_the_old_file_and_no_result_overwrites_the_index(db, tmp_path):
    (tmp_path / "kept.csv").write_text("old")
    command("query", "SELECT error('no') FROM range(3)", "-o", tmp_path / "kept.csv", "--db", db, expect=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert "never overwrite" in command("query", "SELECT 1", "-o", db, "--format", "csv", "--db", db, expect=1).stderr

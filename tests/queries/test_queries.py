"""The rules that keep answers right, in the stock shell."""

import json
import shutil
import subprocess
import sys

import duckdb
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from support import column, command, rows, shell, shell_error

import actdb
from actdb.index import upkeep
from actdb.index.objects import built_in_views
from actdb.queries.catalog import Parameter, parse

LABELS = {"000.png": ["Cat", "dog"], "001.png": ["Cat"], "002.png": ["dog"], "003.png": [], "004.png": ["a, b"]}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """005.png has no labels, and 006.png and 007.png are copies of 003.png."""
    root = tmp_path_factory.mktemp("queries")
    folder = tiny.noise_folder(root / "noise", range(6))
    for name in ("007.png", "006.png"):
        shutil.copyfile(folder / "003.png", folder / name)
    names = ["Cat", "dog", "a, b", "unicorn"]
    coco = {
        "images": [{"id": name, "file_name": name} for name in LABELS],
        "categories": [{"id": name, "name": name} for name in names],
        "annotations": [{"image_id": f, "category_id": c, "bbox": [1, 1, 9, 9]} for f in LABELS for c in LABELS[f]],
    }
    (root / "labels.json").write_text(json.dumps(coco))
    tiny.scan(folder, root / "index.duckdb", labels=root / "labels.json")
    return root / "index.duckdb"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("containing := []", "01234567"),
        ("excluding := [' CAT ']", "234"),
        ("excluding := ['cat', 'dog'], containing := NULL", "34"),
        ("containing := ['cat', 'dog']", "012"),
        ("containing := ['dog'], excluding := ['cat']", "2"),
        ("containing := ['unicorn']", ""),
    ],
)
def test_filters_leave_out_the_unlabelled(db, filters, expected):
    found = shell(db, f"FROM top_images('second:1', {filters}) ORDER BY file_name")
    assert "".join(row["file_name"][2] for row in found) == expected


def test_ties_break_by_file_name_at_both_poles(db):
    for pole in ("max", "min"):
        names = [row["file_name"] for row in rows(db, "top_images", unit="second:1", pole=pole)]
        assert names[names.index("003.png") :][:3] == ["003.png", "006.png", "007.png"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("top_images('second:1', excluding := ['cats'])", "Unknown category 'cats'. Nearest: cat"),
        ("top_images('second:1', k := 0, containing := ['dog', 'cats'])", "Unknown category 'cats'"),
        ("top_images('second:1', excluding := [NULL])", "Unknown category"),
        ("top_images('secnd:1')", "Unknown layer 'secnd'. Nearest: second"),
        ("top_images('second:20')", "channels 0 to 19"),
        ("top_images('second')", "is not a unit"),
        ("top_images('second:1.5')", "is not a unit"),
        ("top_images('second:1', scan := 'Tiny')", "Unknown scan 'Tiny'. Nearest: Tiny-noise"),
        ("top_images('second:1', pole := 'top')", "pole is 'max' or 'min'"),
    ],
)
def test_an_unknown_name_is_an_error_even_when_only_counted(db, call, message):
    assert message in shell_error(db, f"SELECT count(*) FROM {call}")


def test_scans_are_never_mixed_and_probes_are_never_taken_unasked(db, tmp_path):
    db = shutil.copy(db, tmp_path)
    folder = tiny.noise_folder(tmp_path / "probe", [20])
    tiny.scan(folder, db, probe=True, layers=["second", "first"])
    assert column(db, "SELECT DISTINCT scan FROM top_images('second:1')") == ["Tiny-noise"]
    assert "Say which scan: Tiny-probe" in shell_error(db, "FROM top_images('first:1')")
    assert "have no labels" in shell_error(db, "FROM top_non_cat_images('second:1', scan := 'Tiny-probe')")
    tiny.scan(tiny.noise_folder(tmp_path / "it's more", [21]), db)
    assert "Say which scan: Tiny-it's more, Tiny-noise" in shell_error(db, "FROM top_images('second:1')")
    assert "scan: Tiny-it's more" in command("default", "Tiny-it's more", "--db", db).stdout
    assert column(db, "SELECT file_name FROM top_images('second:1')") == ["021.png"]
    assert "Nearest: Tiny-noise" in command("default", "Tiny-nois", "--db", db, expect=1).stderr


def test_an_attached_index_never_answers_from_the_current_one(db, tmp_path):
    copy = shutil.copy(db, tmp_path / "copy.duckdb")
    upkeep.set_default(copy, "Tiny-noise")
    attach = f"ATTACH '{copy}' AS other (READ_ONLY);"
    assert "USE that index" in shell_error(db, f"{attach} FROM other.top_images('second:1')")
    assert len(shell(db, f"{attach} USE other; FROM top_images('second:1')")) == 8
    assert len(shell(db, f"{attach} FROM other.images")) == 8
    with duckdb.connect() as memory, pytest.raises(duckdb.Error, match="USE the attached index"):
        memory.execute(f"{attach} FROM other.top_images('second:1')")


def test_every_view_column_and_macro_is_described(db):
    undescribed = """
        SELECT table_name || '.' || column_name FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal AND comment IS NULL
        UNION SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal AND coalesce(comment, '') = ''
        UNION SELECT function_name FROM duckdb_functions() WHERE schema_name = 'main' AND NOT internal AND comment IS NULL"""  # noqa: E501
    assert column(db, undescribed) == []


def test_the_command_takes_lists_with_commas_or_as_json(db):
    def names(*pairs):
        output = command("query", "top_images", "unit=second:1", *pairs, "--format", "json", "--db", db).stdout
        return sorted(row["file_name"] for row in json.loads(output))

    assert names("excluding=cat, dog") == ["003.png", "004.png"]
    assert names('containing=["a, b"]') == ["004.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["top_image"], "Nearest: top_images"),
        (["top_images"], "needs unit="),
        (["top_images", "unit=second:1", "kk=1"], "no parameter 'kk'"),
        (["top_images", "unit=second:1", "k=many"], "k must be a whole number"),
        (["top_images", "second:1"], "name=value"),
        (["top_images", "unit=x'); DROP TABLE y; --:1"], "Unknown layer"),
        (["images"], "FROM images"),
        (["SELECT $a"], "needs a value for $a"),
        (["DELETE FROM _actdb_store.images"], "read-only"),
        (["COPY images TO 'copied.csv'"], "only read"),
        (["SELEC 1"], "syntax error"),
    ],
)
def test_a_mistake_gets_a_short_message(db, tmp_path, arguments, message):
    said = command("query", *arguments, "--db", db, expect=1, cwd=tmp_path).stderr
    assert message in said and len(said.splitlines()) <= 2


def test_queries_are_listed_and_shown(db):
    assert "top_non_cat_images" in command("queries", "list", "--db", db).stdout
    assert "@param excluding" in command("queries", "show", "top_images", "--db", db).stdout


def test_an_idle_index_holds_no_lock_and_one_in_a_with_block_does(db):
    def writer_gets_in():
        return subprocess.run([sys.executable, "-c", f"import duckdb; duckdb.connect({str(db)!r})"], capture_output=True).returncode == 0  # fmt: skip  # noqa: E501

    index = actdb.open(db)
    assert index.query("SELECT $n + 1 AS n", {"n": 1}).to_pylist() == [{"n": 2}] and writer_gets_in()
    with index:
        assert index.query("top_images", {"unit": "second:1", "k": 3}).num_rows == 3 and not writer_gets_in()
    with duckdb.connect(db, read_only=True):  # A notebook's own connection.
        assert index.query("FROM scans").num_rows == 1


@given(st.lists(st.text()))
def test_any_list_of_text_survives_as_json(items):
    assert Parameter("names", "VARCHAR[]", None, "").read(json.dumps(items)) == items


@given(st.text("-@param kVARCHIGNT[]=:'\n 1"), st.sampled_from(["", "-- @param k BIGINT", "-- @param k VARCHAR[] = "]))
def test_any_header_is_read_or_refused(text, start):
    try:
        query = parse("q", f"{start}{text}\nSELECT 1", "yours")
    except actdb.UserError as error:
        assert "Write: -- @param" in str(error)
    else:
        assert query.body.endswith("SELECT 1")


def test_a_macro_over_any_view_may_name_its_parameter_after_a_column(text_index, tmp_path):
    with duckdb.connect(shutil.copyfile(text_index, tmp_path / "index.duckdb")) as connection:
        for view in built_in_views():
            names = ", ".join(f'"{name}"' for name in {*view.columns, "value", "position", "layer_id", "input_key"})
            connection.execute(f"CREATE OR REPLACE MACRO mine({names}) AS TABLE SELECT count(*) FROM {view.name}")

"""Users' own queries, notes, tables, views and macros."""

import shutil

import duckdb
import pytest
from labels_support import add_dataset, add_scan, rows
from support import command, shell, shell_error

import actdb
from actdb.index.writing import writing
from actdb.queries.catalog import built_in_queries


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    db = tmp_path_factory.mktemp("own") / "actdb.duckdb"
    add_scan(db, add_dataset(db, db.parent, {f"{n}.jpg": (64, 48) for n in range(5)}))
    return db


@pytest.fixture
def db(pristine, tmp_path):
    return shutil.copyfile(pristine, tmp_path / "actdb.duckdb")


def change(db, sql):
    with duckdb.connect(db) as connection:
        connection.execute(sql)


def test_a_macro_can_pass_its_own_parameters_to_any_built_in_query(db):
    with duckdb.connect(db) as connection:
        for query in built_in_queries():
            # DuckDB's fault shows once a LIMIT's parameter has more parameters before it than its SELECT has columns.
            declared = ", ".join([*(f"p{n}" for n in range(30)), *(f"my_{p.name} {p.type}" for p in query.parameters)])
            passed = ", ".join(f'"{p.name}" := my_{p.name}' for p in query.parameters)
            connection.execute(f"CREATE MACRO my_{query.name}({declared}) AS TABLE FROM {query.name}({passed})")
    actdb.save_query("mine", "FROM top_images($unit, k := $k)", params={"k": 2}, db=db)
    unit = shell(db, "SELECT layer || ':1' AS unit FROM layers")[0]["unit"]
    assert len(listed := rows(db, "mine", unit=unit)) == 2 and listed == rows(db, "top_images", unit=unit, k=2)


@pytest.mark.parametrize(
    "end", ["LIMIT $k OFFSET $skip", "limit ($k) offset\n$skip", "LIMIT $k::BIGINT OFFSET abs($skip)"]
)
def test_a_query_of_one_column_can_take_its_limit_from_a_parameter(end, db):
    sql = f"SELECT file_name || ' LIMIT k' AS name FROM images WHERE file_name <> $other ORDER BY 1 {end}"
    actdb.save_query("page", sql, params={"other": "0.jpg", "k": 2, "skip": 1}, db=db)
    assert shell(db, "FROM page()") == rows(db, "page") == [{"name": "2.jpg LIMIT k"}, {"name": "3.jpg LIMIT k"}]


def test_a_saved_query_works_in_the_commands_the_shell_and_python(db):
    sql = "SELECT count(*) AS n, '$channel' AS é, $word AS word FROM activations WHERE channel < $Channel; -- the end"
    options = [
        "--param",
        "channel=2",
        "--param",
        "word VARCHAR = 'it''s: $x': a word",
        "--description",
        "Counts; 'so'.",
    ]
    command("queries", "save", "Counted", sql, *options, "--db", db)
    expected = {"n": 10, "é": "$channel", "word": "it's: $x"}
    assert shell(db, "FROM counted()") == [expected]
    assert rows(db, "counted", channel=3) == [expected | {"n": 15}]
    assert command("query", "counted", "channel=1", "--format", "csv", "--db", db).stdout.endswith(
        "5,$channel,it's: $x\n"
    )
    assert "Counts; 'so'." in command("queries", "list", "--db", db).stdout

    source = db.with_name("counted.sql")
    source.write_text(command("queries", "drop", "counted", "--db", db).stdout, encoding="utf-8-sig", newline="\r\n")
    assert "does not exist" in shell_error(db, "FROM counted()")
    assert rows(db, "FROM duckdb_functions() WHERE contains(function_name, 'counted')") == []
    actdb.save_query("counted", source, db=db)
    assert rows(db, "counted") == [expected]


def test_defaults_from_python_keep_their_types(db):
    params = {"a": True, "b": [1, 2.5], "c": "007", "d": None, "e": []}
    actdb.save_query("typed", "SELECT $a AS a, $b AS b, $c AS c, $d AS d, $e AS e, $f AS f", params=params, db=db)
    assert rows(db, "typed", f="x") == [params | {"f": "x"}]
    with pytest.raises(actdb.UserError, match="typed needs f="):
        rows(db, "typed")


def test_a_copy_of_a_built_in_query_can_be_saved(db):
    actdb.save_query("my_summary", command("queries", "show", "unit_summary", "--db", db).stdout, db=db)
    assert rows(db, "my_summary", unit="conv:1") == rows(db, "unit_summary", unit="conv:1")


def test_replacing_needs_the_flag_and_a_failure_loses_nothing(db):
    actdb.save_query("mine", "SELECT 1 AS n", db=db)
    change(db, "CREATE MACRO by_hand() AS TABLE SELECT 1 AS n")
    for name in ("mine", "by_hand"):
        with pytest.raises(actdb.UserError, match="--replace"):
            actdb.save_query(name, "SELECT 2 AS n", db=db)
        with pytest.raises(actdb.UserError, match=f"{name} does not exist"):
            actdb.save_query(name, f"FROM {name}()", replace=True, db=db)
        assert rows(db, f"FROM {name}()") == [{"n": 1}]
        actdb.save_query(name, "SELECT 2 AS n", replace=True, db=db)
        assert rows(db, name) == [{"n": 2}]


@pytest.mark.parametrize(
    ("name", "sql", "params", "message"),
    [
        ("top_images", "SELECT 1", [], "built-in query"),
        ("images", "SELECT 1", [], "view or table"),
        ("range", "SELECT 1", [], "function of SQL"),
        ("select", "SELECT 1", [], "function of SQL"),
        ("my query", "SELECT 1", [], "name is made of"),
        ("q", "missing file.sql", [], "no file missing file.sql"),
        ("q", "-- nothing here", [], "one SELECT"),
        ("q", "SELECT 1; SELECT 2", [], "one SELECT"),
        ("q", "DROP VIEW images", [], "one SELECT"),
        ("q", "SELECT 1) x; DROP VIEW images; --", [], "syntax error"),
        ("q", "SELECT nope FROM images WHERE file_name = $name", [], "nope"),
        ("q", "FROM top_imagez($unit)", [], "top_imagez"),
        ("q", "SELECT ?", [], r"as \$name"),
        ("q", "SELECT $a", ["b=1"], r"no \$b"),
        ("q", "SELECT $a", ["a=1", "a=2"], "twice"),
        ("q", "SELECT $a", ["a BIGINT = 'many'"], "default of a"),
        ("q", "SELECT $a", ["a VARCHAR = cat"], "default of a"),
        ("q", "SELECT $a", ["a=two\nlines"], "one line"),
        ("q", "SELECT count(*), $a, nope FROM images", [], "nope"),
        ("q", "SELECT $a", ["a BLOB"], "TYPE is one of"),
        ("q", "FROM activations WHERE channel = channel", ["channel=1"], r"write it as \$channel"),
    ],
)
def test_a_query_is_checked_when_it_is_saved(db, name, sql, params, message):
    before = db.read_bytes()
    with pytest.raises(actdb.UserError, match=message):
        actdb.save_query(name, sql, params=params, replace=True, db=db)
    assert db.read_bytes() == before


def test_built_in_queries_cannot_be_dropped(db):
    assert "built in" in command("queries", "drop", "top_images", "--db", db, expect=1).stderr


def test_what_users_made_survives_every_kind_of_write(db):
    change(
        db,
        """CREATE TABLE picks AS SELECT 1 AS channel; CREATE VIEW picked AS FROM activations JOIN picks USING (channel);
        CREATE MACRO twice(x) AS 2 * x; CREATE MACRO best(u) AS TABLE FROM top_images(u, k := 1, scan := 'scan');
        CREATE SCHEMA more; CREATE TABLE more.images AS SELECT 7 AS n;
        CREATE OR REPLACE VIEW labels AS SELECT 'mine' AS who;
        CREATE OR REPLACE MACRO dead_units() AS TABLE SELECT 'mine' AS who;
        COMMENT ON MACRO TABLE top_images IS 'my favourite'""",
    )
    actdb.save_query("z_first", "FROM best($unit)", db=db)
    actdb.save_query("a_second", "SELECT twice(rank) AS n FROM z_first('conv:1')", db=db)
    actdb.set_note("conv:1", "kept", db=db)
    add_scan(db, add_dataset(db, db.parent, {"a.jpg": (9, 9)}, "more"), "another")
    command("drop", "scan", "another", "--yes", "--db", db)
    assert "Your own dead_units stays" in command("upgrade", "--db", db).stderr
    command("compact", "--db", db)
    assert shell(
        db,
        """SELECT (SELECT count(*) FROM picked) AS picked, (FROM a_second()) AS saved, (FROM more.images) AS more,
        (FROM labels) AS view, (FROM dead_units()) AS macro, (SELECT note FROM notes) AS note""",
    ) == [{"picked": 5, "saved": 2, "more": 7, "view": "mine", "macro": "mine", "note": "kept"}]


def test_a_query_over_a_dropped_table_blocks_no_write_and_returns_with_the_table(db):
    change(db, "CREATE TABLE picks AS SELECT 1 AS n")
    actdb.save_query("plain", "FROM picks", db=db)
    actdb.save_query("with_n", "FROM picks WHERE n = $n", params={"n": 2}, db=db)
    change(db, "DROP TABLE picks")
    actdb.set_note("conv:0", "a write", db=db)
    command("compact", "--db", db)
    assert "picks does not exist" in shell_error(db, "FROM plain()")
    change(db, "CREATE TABLE picks AS SELECT 2 AS n")
    assert rows(db, "plain") == rows(db, "with_n") == [{"n": 2}]


def test_a_saved_query_of_an_attached_copy_is_refused(db):
    actdb.save_query("mine", "SELECT count(*) FROM notes", db=db)
    copy = shutil.copyfile(db, db.with_name("copy.duckdb"))
    actdb.set_note("conv:0", "only in the copy", db=copy)
    assert "USE that index" in shell_error(db, f"ATTACH '{copy}' AS other (READ_ONLY); FROM other.mine()")


def test_notes_are_set_shown_replaced_and_removed(db):
    text = 'fox\'s "snout"; 狐 \x1b[31m'
    command("note", "CONV:1", text, "--db", db)
    assert rows(db, "SELECT scan, layer, channel, note FROM notes") == [
        {"scan": "scan", "layer": "conv", "channel": 1, "note": text}
    ]
    for listing in (command("note", "--db", db).stdout, command("note", "conv:1", "--db", db).stdout):
        assert "狐" in listing and "\x1b" not in listing
    assert actdb.set_note("conv:1", "wolf\nface", db=db) == text
    assert actdb.get_note("conv:1", db=db) == "wolf face"
    assert "wolf face" in command("note", "conv:1", "--remove", "--db", db).stderr
    assert "has no note" in command("note", "conv:1", "--remove", "--db", db, expect=1).stderr


@pytest.mark.parametrize(
    ("unit", "text", "message"),
    [("conv", "x", "not a unit"), ("conv:4", "x", "0 to 3"), ("cnov:1", "x", "--unscanned"), ("conv:1", " ", "empty")],
)
def test_a_wrong_note_is_refused(db, unit, text, message):
    with pytest.raises(actdb.UserError, match=message):
        actdb.set_note(unit, text, db=db)


def test_a_note_belongs_to_a_model(db):
    dataset_id = add_dataset(db, db.parent, {"a.jpg": (9, 9)}, "more")
    add_scan(db, dataset_id, "same model")
    add_scan(db, dataset_id, "other model")
    with writing(db) as connection:
        connection.execute("UPDATE _actdb_store.scans SET model_fingerprint = 'other' WHERE name = 'other model'")
    with pytest.raises(actdb.UserError, match="Say which scan"):
        actdb.set_note("conv:1", "which?", db=db)
    actdb.set_note("conv:1", "edges", scan="scan", db=db)
    actdb.set_note("deeper.0:7", "not scanned", scan="other model", unscanned=True, db=db)
    notes = [rows(db, "unit_summary", unit="conv:1", scan=s)[0]["note"] for s in ("scan", "same model", "other model")]
    assert notes == ["edges", "edges", None]
    actdb.set_note("deeper.0:8", "stranded", db=db)
    assert actdb.remove_note("deeper.0:7", db=db) == "not scanned"
    command("drop", "scan", "other model", "--yes", "--db", db)
    assert rows(db, "SELECT scan FROM notes WHERE note = 'stranded'") == [{"scan": None}]
    assert actdb.remove_note("deeper.0:8", db=db) == "stranded"


def test_inception_layers_are_known_without_a_scan_of_them(coco_index, tmp_path):
    db = shutil.copyfile(coco_index, tmp_path / "actdb.duckdb")
    command("note", "4d:493", "fox", "snout", "--db", db)
    actdb.set_note("4e.3x3_bottleneck:8", "neck", db=db)
    assert shell(db, "SELECT layer, channel, note FROM notes ORDER BY layer") == [
        {"layer": "mixed4d", "channel": 493, "note": "fox snout"},
        {"layer": "mixed4e.3x3_bottleneck", "channel": 8, "note": "neck"},
    ]
    for unit, message in (("4d:528", "0 to 527"), ("4f:1", "Unknown layer '4f'")):
        with pytest.raises(actdb.UserError, match=message):
            actdb.set_note(unit, "nothing", unscanned=True, db=db)

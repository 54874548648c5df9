"""An index is data: nothing in it makes actdb read, write or fetch anything else. And what was kept out stays out."""

import shutil
import subprocess

import duckdb
import pyarrow.parquet as pq
import pytest
import tiny
from support import BIN, column, command, rows

import actdb

SECRET = "the combination is 4711"


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confinement")
    tiny.scan(tiny.noise_folder(folder / "noise", range(4)), folder / "index.duckdb")
    return folder / "index.duckdb"


@pytest.fixture
def db(scanned, tmp_path):
    return shutil.copyfile(scanned, tmp_path / "index.duckdb")


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret.txt").write_text(SECRET)
    return tmp_path / "secret.txt"


def change(db, sql):
    with duckdb.connect(db) as connection:
        connection.execute(sql)


def test_a_view_in_a_received_index_reads_no_file(db, secret, tmp_path):
    change(db, f"CREATE OR REPLACE VIEW categories AS SELECT content FROM read_text('{secret}')")
    for arguments in (
        ["query", "FROM categories"],
        ["sheet", "FROM categories", "-o", tmp_path / "sheet.png"],
        ["export", tmp_path / "out", "--only", "categories"],
    ):
        done = command(*arguments, "--db", db, expect=1)
        assert "--file" in done.stderr and SECRET not in done.stdout + done.stderr
    with pytest.raises(actdb.UserError, match="reads only the index"):
        rows(db, "FROM categories")
    assert not list(tmp_path.glob("out/*"))


def test_a_writer_copies_no_file_into_the_index(db, secret):
    change(
        db,
        f"""ALTER TABLE _actdb_store.datasets RENAME TO real_datasets;
        CREATE VIEW _actdb_store.datasets AS SELECT d.* REPLACE (t.content AS name)
        FROM _actdb_store.real_datasets d, read_text('{secret}') t""",
    )
    for arguments in (["upgrade"], ["info"], ["verify"]):
        done = command(*arguments, "--db", db, expect=1)
        assert SECRET not in done.stdout + done.stderr
    assert SECRET.encode() not in db.read_bytes()


def test_the_safe_shell_answers_queries_and_reads_no_file(db, secret):
    def shell(sql):
        return subprocess.run([BIN / "duckdb", "-readonly", "-safe", db, sql], capture_output=True, text=True)

    assert "003.png" in shell("SELECT file_name FROM top_images('second:3')").stdout
    refused = shell(f"FROM read_text('{secret}')")
    assert refused.returncode and SECRET not in refused.stdout


@pytest.mark.parametrize("prefix", ["EXPLAIN ANALYZE", "EXPLAIN (ANALYZE, FORMAT json)", "/* a */ explain analyse", ""])
def test_a_query_writes_no_file_even_one_that_it_may_read(db, prefix, secret, tmp_path):
    for target in (tmp_path / "x.csv", secret):
        with pytest.raises(actdb.UserError):
            actdb.open(db).query(f"{prefix} COPY (SELECT 1) TO '{target}'")
        with pytest.raises(actdb.UserError):
            actdb.open(db, files=[tmp_path]).query(f"{prefix} COPY (SELECT 1) TO '{target}'")
    assert not (tmp_path / "x.csv").exists() and secret.read_text() == SECRET


def test_a_file_that_the_user_names_can_be_joined_and_no_other(db, secret, tmp_path):
    (tmp_path / "mine.csv").write_text("file_name,score\n001.png,5\n")
    sql = "SELECT file_name, score FROM top_images('second:3') JOIN 'mine.csv' USING (file_name)"
    options = "--file", "mine.csv", "--db", db
    assert command("query", sql, "--format", "csv", *options, cwd=tmp_path).stdout.split()[1] == "001.png,5"
    command("query", f"FROM read_text('{secret}')", *options, cwd=tmp_path, expect=1)
    command("query", "SET enable_external_access = true", *options, cwd=tmp_path, expect=1)


def test_verify_fetches_no_model_that_the_index_names(db, tmp_path, monkeypatch):
    import huggingface_hub

    def fetch(*arguments, **options):
        if options.get("local_files_only"):
            raise FileNotFoundError
        asked.append(arguments[0])
        raise OSError("no network")

    asked = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch)
    change(db, "UPDATE _actdb_store.scans SET model_source = 'stranger/model'")
    [reason] = actdb.verify(db=db).not_recomputed
    assert not asked and "--download" in reason
    actdb.verify(download=True, db=db)
    assert asked == ["stranger/model"]


def previews(db):
    return column(db, "SELECT jpeg FROM _actdb_store.previews ORDER BY input_key")


def left_in(db, jpegs):
    return [jpeg[-200:] in db.read_bytes() for jpeg in jpegs]


def test_no_previews_holds_for_later_scans_until_it_is_undone(tmp_path):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(3)), tmp_path / "index.duckdb"
    tiny.scan(folder, db, previews=False)
    tiny.scan(tiny.noise_folder(folder, range(4)), db, layers=["first"])
    tiny.scan(folder, db, model=(tiny.Tiny(1), tiny.PREPROCESSING), scan="other", dataset="again")
    assert previews(db) == []
    tiny.scan(folder, db, dataset="noise", previews=True)
    assert len(previews(db)) == 4


@pytest.mark.parametrize("what", [("previews", "noise"), ("scan", "Tiny-noise"), ("dataset", "noise")])
def test_dropped_pictures_leave_the_files_bytes(db, scanned, what):
    held = previews(db)
    assert left_in(db, held) == [True] * 4
    command("drop", *what, "--yes", "--db", db)
    assert left_in(db, held) == [False] * 4
    if what[0] == "previews":
        tiny.scan(scanned.with_name("noise"), db, layers=["first"])
        assert previews(db) == [] and actdb.open(db).sheet("top_images", {"unit": "second:3"})


def test_pruned_and_replaced_pictures_leave_the_files_bytes(tmp_path):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(6)), tmp_path / "index.duckdb"
    tiny.scan(folder, db)
    held = previews(db)
    (folder / "000.png").unlink()
    tiny.noise_picture(99).save(folder / "001.png")
    tiny.scan(folder, db, prune=True)
    assert left_in(db, held) == [False, False, True, True, True, True]


def test_an_export_names_no_folder_unless_asked(db, scanned, tmp_path):
    def exported(**options):
        files = actdb.export(tmp_path / "out", overwrite=True, db=db, **options)
        return str([pq.read_table(file).to_pylist() for file in files])

    (tmp_path / "labels.csv").write_text("file,label\n000.png,cat\n")
    actdb.ingest_labels(tmp_path / "labels.csv", db=db)
    assert str(tmp_path.parent) not in exported()
    assert str(scanned.parent) in exported(paths=True)


def test_an_export_of_a_list_from_far_apart_names_no_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "someone"))
    folders = [tiny.noise_folder(tmp_path / name, [seed]) for seed, name in enumerate(["someone/private", "data"])]
    tiny.scan([file for folder in folders for file in folder.iterdir()], tmp_path / "index.duckdb")
    files = actdb.export(tmp_path / "out", db=tmp_path / "index.duckdb")
    exported = str([pq.read_table(file).to_pylist() for file in files])
    assert "000.png" in exported and "someone" not in exported

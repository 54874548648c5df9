"""Who is answered, what SQL may do, and what the explorer leaves free for an ingest."""

# ruff: noqa: F811

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from urllib.parse import urlencode

import psutil
import pytest
from explorer_support import ODD_FILE, explored, serving, site, wait_until, write_labels  # noqa: F401
from support import BIN, command

from actdb.errors import UserError
from actdb.files import file_sha256
from actdb.index.questions import ask
from actdb.index.sandbox import confined, whole_result

PAGES = ["/", "/layer", "/unit?unit=4e:7", "/bigrams", "/sql?sql=FROM+scans", "/download?sql=FROM+scans", "/find?q=cat"]
ENDLESS = "SELECT sum(hash(a.range + b.range)) FROM range(1000000000) a, range(1000000) b"


@pytest.fixture(scope="module")
def strict(explored):
    with serving(explored, "--seconds", "1.5", "--memory", "500", "--max-rows", "7") as running:
        yield running


@pytest.fixture
def copy(explored, tmp_path):
    return shutil.copyfile(explored, tmp_path / "copy.duckdb")


def workers(running):
    return running.process.children(recursive=True)


def test_it_listens_on_loopback_alone(site):
    listening = [c.laddr for c in site.process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", site.port)]


@pytest.mark.parametrize("path", PAGES)
def test_nothing_without_the_token(site, path):
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer é"},
        {"Cookie": f"token={site.token}"},
    ):
        assert site.request(path, headers).status == 403
    frame = site.request(path, {"Sec-Fetch-Dest": "document"})
    assert "data-frame" in frame.text
    assert not any(secret in frame.text for secret in ("inceptionv1", "actdb.duckdb", site.token))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_other_sites_get_nothing_even_with_the_token(site, headers):
    reply = site.request("/sql?sql=FROM+scans", site.key | headers)
    assert reply.status == 403
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_tunnel_may_change_the_port(site):
    assert site.request("/", site.key | {"Host": "localhost:9000", "Origin": "http://localhost:9000"}).status == 200


def test_each_start_has_its_own_token_and_no_page_is_kept(site, strict):
    assert strict.request("/", site.key).status == 403
    reply = site.get("/")
    assert reply.headers["Cache-Control"] == "no-store"
    assert "Set-Cookie" not in reply.headers
    assert site.token not in reply.text


def test_no_address_serves_a_file(site):
    for path in ("/static/../guard.py", "/static/%2e%2e/guard.py", "/static/..%2ftemplates/base.html", "/actdb.duckdb"):
        assert site.request(path, site.key).status == 404
    assert site.request("/sql", site.key, method="POST").status == 405


def test_a_picture_swapped_for_another_file_is_not_served(site, explored):
    photos = explored.parent / "photos"
    key = site.get("/sql", sql="SELECT image_key FROM images WHERE file_name LIKE '<%'").cells[0]
    kept = (photos / ODD_FILE).rename(explored.parent / "kept.jpg")
    try:
        from_preview = site.get("/image", key=key).body
        shutil.copyfile(min(photos.iterdir()), photos / ODD_FILE)
        assert site.get("/image", key=key).body == from_preview
    finally:
        kept.replace(photos / ODD_FILE)
    assert site.get("/image", key=key).body != from_preview


def test_sql_reads_no_other_file(site, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("word\nswordfish\n")
    for sql in (f"FROM read_text('{secret}')", f"FROM '{secret}'", f"FROM glob('{tmp_path}/*')"):
        assert "reads only the index" in site.get("/sql", sql=sql).problem
    reply = site.get("/download", sql=f"FROM '{secret}'")
    assert reply.status == 400
    assert "swordfish" not in reply.text


def test_sql_writes_nothing_and_changes_no_setting(site, explored, tmp_path):
    before = file_sha256(explored), sorted(explored.parent.iterdir())
    for sql in (
        "DELETE FROM _actdb_store.notes",
        "CREATE TABLE made AS SELECT 1 AS one; FROM made",
        f"COPY scans TO '{tmp_path}/out.csv'",
        f"EXPLAIN ANALYZE COPY scans TO '{tmp_path}/out.csv'",
        f"EXPLAIN ANALYZE COPY scans TO '{explored}' (FORMAT csv, USE_TMP_FILE false)",
        f"EXPLAIN ANALYZE COPY scans TO '{explored}.wal.checkpoint' (FORMAT csv, USE_TMP_FILE false)",
        f"ATTACH '{tmp_path}/other.duckdb'",
        "SET enable_external_access = true",
        "EXPLAIN ANALYZE SET memory_limit = '100GB'",
        f"FROM enable_logging(storage := 'file', storage_path := '{tmp_path}/log')",
    ):
        assert site.get("/sql", sql=sql).problem, sql
    assert (file_sha256(explored), sorted(explored.parent.iterdir())) == before
    assert not list(tmp_path.iterdir())


def test_a_temporary_table_does_not_outlive_its_query(site):
    assert site.get("/sql", sql="CREATE TEMP TABLE scans AS SELECT 'forged' AS scan; FROM scans").cells == ["forged"]
    assert site.get("/sql", sql="SELECT scan FROM scans").cells == ["inceptionv1-photos"]


def test_a_runaway_query_is_stopped_while_pages_still_load(strict):
    assert strict.get("/sql", sql="SELECT 1").cells == ["1"]
    with ThreadPoolExecutor() as pool:
        runaway = pool.submit(strict.get, "/sql", sql=ENDLESS)
        assert strict.get("/").status == 200
        assert "limit of 1.5 s" in runaway.result(timeout=20).problem
    assert ENDLESS in runaway.result().text
    assert strict.get("/sql", sql="SELECT 2").cells == ["2"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT len(list(range)) FROM range(500000000)",
        "SELECT repeat('x', 300000000 + range::INTEGER) FROM range(10)",
        "SELECT range(20000000)",  # Small in DuckDB, and large as Python's numbers.
    ],
)
def test_memory_is_limited(explored, sql):
    peak = 0
    with serving(explored, "--memory", "400", "--seconds", "30") as running, ThreadPoolExecutor() as pool:
        greedy = pool.submit(running.get, "/sql", sql=sql)
        while not greedy.done():
            with suppress(psutil.Error):
                peak = max(peak, *(worker.memory_info().rss for worker in workers(running)), 0)
            time.sleep(0.005)
        assert "memory limit" in greedy.result().problem
    assert peak < 700e6


def test_rows_and_cells_are_cut_visibly(strict):
    reply = strict.get("/sql", sql="FROM range(100000000000)")
    assert reply.cells == list("0123456")
    assert "Truncated" in reply.text
    assert "Truncated" not in strict.get("/sql", sql="FROM range(7)").text
    assert strict.get("/sql", sql="SELECT repeat('x', 5000000)").cells == ["x" * 1000 + "…"]


def test_a_download_is_whole_or_refused(strict, copy):
    assert len(strict.get("/download", sql="FROM range(20)").text.split()) == 21
    with confined(copy, 10**9) as connection:
        assert len(whole_result(ask(connection, "FROM range(5)"), 5).run().fetchall()) == 5
        with pytest.raises(UserError, match="at most 5 rows"):
            whole_result(ask(connection, "FROM range(100000000000)"), 5)


def holds(running, db):
    with suppress(psutil.Error):
        return [worker for worker in workers(running) if any(file.path == str(db) for file in worker.open_files())]
    return []


def start_endless(running, db):
    asking = running.send(f"/sql?{urlencode({'sql': ENDLESS})}", running.key)

    def busy():
        first = holds(running, db)
        time.sleep(0.4)
        return [worker for worker in holds(running, db) if worker in first and worker.cpu_times().user > 2]

    wait_until(busy)
    return asking, holds(running, db)[0]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_query_ends_when_its_page_is_left_or_its_server_is_killed(copy):
    with serving(copy, "--seconds", "600") as running:
        asking, worker = start_endless(running, copy)
        asking.close()
        wait_until(lambda: is_gone(worker))
        asking, worker = start_endless(running, copy)
        running.process.kill()
        wait_until(lambda: is_gone(worker))
        asking.close()


def test_an_ingest_publishes_while_pages_are_in_use(copy, tmp_path):
    labels, done = write_labels(tmp_path / "new.csv", [(ODD_FILE, "wombat")]), Event()
    with serving(copy) as running, ThreadPoolExecutor() as pool:
        running.get("/sql", sql="SELECT nonsense FROM scans")
        assert "wombat" not in running.get("/layer").text
        assert not holds(running, copy)

        def browse():
            statuses = set()
            while not done.is_set():
                statuses.add(running.get("/layer").status)
            return statuses

        browsers = [pool.submit(browse) for _ in range(3)]
        try:
            command("ingest", "labels", labels, "--db", copy, env=os.environ | {"ACTDB_WAIT": "20"})
        finally:
            done.set()
        assert all(browser.result() <= {200, 503} for browser in browsers)
        assert "wombat" in running.get("/layer").text


def test_a_page_says_when_a_writer_holds_the_index(copy):
    with serving(copy) as running:
        with subprocess.Popen(
            [BIN / "duckdb", copy], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as shell:
            shell.stdin.write("SELECT 1;\n")
            shell.stdin.flush()
            shell.stdout.readline()
            reply = running.get("/")
        assert reply.status == 503
        assert "open for writing" in reply.text
        assert "data-retry" in reply.text
        assert running.get("/").status == 200


def test_the_explorer_loads_no_model_library():
    code = "import sys, actdb.explorer.server; sys.exit('torch' in sys.modules or 'actdb.ingest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_missing_index_or_a_taken_port_is_explained(site, explored, tmp_path):
    assert "There is no index" in command("serve", "--db", tmp_path / "none.duckdb", expect=1).stderr
    assert "--port" in command("serve", "--db", explored, "--port", site.port, expect=1).stderr

"""Several processes and one index."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import bigram_support
import psutil
import pytest
import tiny
from support import BIN, column, command, contents, rows

import actdb
from actdb.index.lock import exclusive
from actdb.index.writing import writing
from actdb.ingest import scanner
from actdb.ingest.runner import SHARD_BYTES, Job, Shards


@pytest.fixture
def folder(tmp_path):
    return tiny.noise_folder(tmp_path / "noise", range(4))


@pytest.fixture
def db(folder, tmp_path):
    tiny.scan(folder, tmp_path / "index.duckdb")
    tiny.noise_folder(folder, [9])
    return tmp_path / "index.duckdb"


@contextmanager
def open_shell(db, *flags):
    with subprocess.Popen([BIN / "duckdb", *flags, "-csv", db], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdin.write(b"SELECT 1;\n")
        shell.stdin.flush()
        shell.stdout.readline()
        yield psutil.Process(shell.pid).children()[0]  # The command is a launcher of the real shell.


def refuse_to_scan(*arguments):
    pytest.fail("it computed")


def test_an_ingest_that_cannot_open_the_index_says_so_before_it_computes(folder, db, monkeypatch):
    monkeypatch.setenv("ACTDB_WAIT", "0.2")
    monkeypatch.setattr(scanner.Scanner, "__init__", refuse_to_scan)
    with open_shell(db) as shell, pytest.raises(actdb.UserError, match=rf"process {shell.pid}.*-readonly"):
        tiny.scan(folder, db)


def test_a_shell_that_blocks_publishing_is_named_and_a_second_run_only_publishes(folder, db, monkeypatch, capsys):
    monkeypatch.setenv("ACTDB_WAIT", "0.2")
    with open_shell(db, "-readonly") as shell, pytest.raises(actdb.UserError, match=f"process {shell.pid}"):
        tiny.scan(folder, db)
    assert "Finished work is kept" in capsys.readouterr().err
    monkeypatch.setattr(scanner.Scanner, "__init__", refuse_to_scan)
    assert tiny.scan(folder, db).images == 5


def test_commands_and_shells_answer_while_an_ingest_computes(folder, db, monkeypatch):
    scan_shard, seen = scanner.Scanner.__call__, []

    def querying(*arguments):
        with open_shell(db):
            pass
        seen.append(command("query", "SELECT images FROM scans", "--format", "csv", "--db", db).stdout)
        return scan_shard(*arguments)

    monkeypatch.setattr(scanner.Scanner, "__call__", querying)
    tiny.scan(folder, db)
    assert seen == ["images\n4\n"]


def test_a_reader_waits_for_publishing_however_long_it_takes(db):
    arguments = [BIN / "actdb", "query", "FROM published", "--format", "csv", "--db", db]
    with exclusive(db), writing(db) as connection:
        connection.execute("CREATE TABLE published AS SELECT 7 AS seven")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        reader = subprocess.Popen(arguments, env=os.environ | {"ACTDB_WAIT": "0"}, **pipes)
        assert "to finish publishing" in reader.stderr.readline()
    assert reader.communicate()[0] == "seven\n7\n"


def test_a_second_ingest_says_why_it_waits_and_both_land(folder, db, tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\n000.png,cat\n")
    with exclusive(db):
        second = subprocess.Popen(
            [BIN / "actdb", "ingest", "labels", tmp_path / "labels.csv", "--db", db], stderr=subprocess.PIPE, text=True
        )
        assert f"Waiting for process {os.getpid()}" in second.stderr.readline()
    tiny.scan(folder, db)
    assert second.wait() == 0
    assert rows(db, "SELECT images, labelled FROM datasets") == [{"images": 5, "labelled": 1}]


READ_FOR_EVER = """
import sys, time, actdb
while True:
    with actdb.open(sys.argv[1]):
        print(flush=True)
        time.sleep(float(sys.argv[2]))
"""


def test_readers_that_overlap_let_a_writer_in(db, monkeypatch):
    readers = [
        subprocess.Popen([sys.executable, "-c", READ_FOR_EVER, db, seconds], stdout=subprocess.PIPE)
        for seconds in ("1.1", "1.3", "1.7")
    ]
    try:
        assert all(reader.stdout.readline() for reader in readers)
        monkeypatch.setenv("ACTDB_WAIT", "8")
        actdb.set_note("second:1", "in", db=db)
        assert all(reader.poll() is None for reader in readers) and not list(db.parent.glob("*.waiting"))
    finally:
        for reader in readers:
            reader.kill()
            reader.communicate()


def test_ctrl_c_or_too_little_memory_in_a_write_changes_nothing(db, monkeypatch):
    before = contents(db)
    with pytest.raises(KeyboardInterrupt), writing(db) as connection:
        connection.execute("DELETE FROM _actdb_store.peaks")
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        connection.execute("SELECT sum(hash(range)) FROM range(10_000_000_000)")
    monkeypatch.setenv("ACTDB_MEMORY", "1")
    assert "Set ACTDB_MEMORY to more megabytes than 1" in command("upgrade", "--db", db, expect=1).stderr
    assert contents(db) == before


def test_a_shard_of_wide_layers_has_fewer_items():
    shards = Shards(Job("", "", [], None, 400, 1024), [""] * 5000)
    shards.took(400, 0.1, {"layer": bytes(2 * SHARD_BYTES)})
    assert len(shards.take()) == 200


@contextmanager
def dask(*arguments, cwd):
    """A real Dask process on the loopback address, and the address that it announces."""
    process = subprocess.Popen(
        [BIN / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        stderr=(log := (cwd / f"dask-{time.monotonic_ns()}.log").open("w+")),
        cwd=cwd,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        log.close()


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_cluster_that_loses_a_worker_gives_the_same_rows_as_a_local_scan(shared, weights, tmp_path):
    from distributed import Client

    from actdb.ingest.cluster import check_workers

    photos = sorted((shared / "coco" / "photos").iterdir())[:150]
    (tmp_path / "photos.txt").write_text("\n".join(map(str, photos)))
    ingest = ["ingest", "images", tmp_path / "photos.txt", "--weights", weights, "--layer", "3a", "--db"]
    command(*ingest, tmp_path / "local.duckdb")
    about = tmp_path / "scheduler.json"
    worker = ["worker", "--scheduler-file", about, "--nthreads", "1", "--no-nanny"]
    with (
        dask("scheduler", "--port", "0", "--scheduler-file", about, cwd=tmp_path),
        dask(*worker, cwd=tmp_path) as doomed,
        dask(*worker, cwd=tmp_path),
    ):
        wait_until(about.exists)
        with Client(scheduler_file=about) as client:
            client.wait_for_workers(2, timeout=90)
            with pytest.raises(actdb.UserError, match="cannot see"):
                check_workers(client, tmp_path / "unmounted")
            scan = subprocess.Popen(
                [BIN / "actdb", *ingest, tmp_path / "cluster.duckdb", "--cluster", client.scheduler.address]
            )
            wait_until(lambda: scan.poll() or any(tmp_path.glob("cluster.duckdb.parts/*/*/*.json")))
            wait_until(lambda: all(client.processing().values()))
            doomed.kill()
            assert scan.wait(timeout=120) == 0 and len(client.nthreads()) == 1
            assert contents(tmp_path / "cluster.duckdb") == contents(tmp_path / "local.duckdb")
            settings = actdb.BigramSettings(str(bigram_support.save_model(tmp_path / "lm")), **bigram_support.CIRCUIT)
            for name, address in {"local": None, "cluster": client.scheduler.address}.items():
                actdb.ingest_attributions("3a:1", cluster=address, db=tmp_path / f"{name}.duckdb")
                actdb.ingest_bigrams(settings, cluster=address, db=tmp_path / f"{name}.duckdb")
    assert contents(tmp_path / "cluster.duckdb") == contents(tmp_path / "local.duckdb")
    assert column(tmp_path / "cluster.duckdb", "SELECT images FROM scans") == [150]


def test_a_worker_that_dask_has_paused_is_reported(monkeypatch, capsys):
    from distributed import Client

    from actdb.ingest import cluster

    monkeypatch.setattr(cluster, "STALL_SECONDS", 0.2)
    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with Client(**options, memory_limit="1MB", set_as_default=False) as client:
        wait_until(lambda: cluster.why_stalled(client))
        stuck = client.submit(abs, -1)
        threading.Timer(1, stuck.cancel).start()
        assert cluster.next_finished(client, [stuck]) is stuck
    assert capsys.readouterr().err.count("--memory-limit 0") == 1

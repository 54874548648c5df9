"""Kills, Ctrl-C and full disks. ACTDB_TEST_KILLS=40 runs the long version, over every kind of ingest."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import duckdb
import pytest
import tiny
from support import BIN, command, contents

import actdb
from actdb.ingest import scanner

KILLS = int(os.environ.get("ACTDB_TEST_KILLS", 0))
LONG = pytest.mark.skipif(not KILLS, reason="set ACTDB_TEST_KILLS for the long version")


class Trial:
    """An ingest onto an index that already holds a scan and a user's table, and what an unbroken run makes of it."""

    def __init__(self, shared, weights, folder, kind="images"):
        self.db, self.start = folder / "work" / "index.duckdb", folder / "start.duckdb"
        photos = folder / "photos"
        photos.mkdir()
        self.db.parent.mkdir()
        sources = sorted((shared / "coco" / "photos").iterdir())
        for source in sources[:48]:
            shutil.copyfile(source, photos / source.name)
        layer = "3a" if kind == "images" else "4e"
        actdb.ingest_images(photos, weights=weights, layers=layer, db=self.start)
        with duckdb.connect(self.start) as connection:
            connection.execute("CREATE TABLE mine AS FROM range(5)")
        labels = shared / "coco" / "instances_masks.json"
        if kind == "images":
            for source in sources[48:130]:
                shutil.copyfile(source, photos / source.name)
            shutil.copyfile(sources[200], photos / sources[0].name)
        given = {
            "images": [photos, "--weights", weights, "--labels", shared / "coco" / "instances_boxes.json"],
            "labels": [labels],
            "attributions": ["--unit", "4e:245"],
            "bigrams": ["--vocab", "1500"],
        }
        self.arguments = ["ingest", kind, *given.get(kind, []), "--db", self.db]
        self.reset()
        self.before = contents(self.db)
        process = self.launch()
        started = time.monotonic()
        self.wait_for_publishing(process)
        self.computing = time.monotonic() - started
        assert process.wait() == 0, process.stderr.read()
        self.publishing = time.monotonic() - started - self.computing
        self.after = contents(self.db)
        assert self.after != self.before

    def reset(self):
        for path in self.db.parent.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copyfile(self.start, self.db)

    def launch(self, **options):
        return subprocess.Popen(
            [BIN / "actdb", *map(str, self.arguments)], stderr=subprocess.PIPE, text=True, **options
        )

    def wait_for_publishing(self, process):
        """Until the process holds the index for writing."""
        inode = f":{self.db.stat().st_ino} "
        while process.poll() is None:
            with open("/proc/locks") as locks:  # noqa: PTH123
                if any("WRITE" in line and inode in line for line in locks):
                    return
            time.sleep(0.005)

    def assert_whole(self):
        assert contents(self.db) in (self.before, self.after)

    def assert_converges(self):
        command(*self.arguments)
        assert contents(self.db) == self.after
        assert [path.name for path in self.db.parent.iterdir()] == ["index.duckdb"]


@pytest.fixture(scope="module")
def trial(shared, weights, tmp_path_factory):
    if not os.path.exists("/proc/locks"):  # noqa: PTH110
        pytest.skip("needs Linux, to see when publishing starts")
    return Trial(shared, weights, tmp_path_factory.mktemp("faults"))


def kill_repeatedly(trial, kills):
    """Each round kills while computing, then twice while publishing. A kill that came too late does not count."""
    chance, landed = random.Random(0), 0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job's children would ignore Ctrl-C.
    while landed < kills:
        trial.reset()
        for in_publishing in (False, True, True):
            process = trial.launch()
            if in_publishing:
                trial.wait_for_publishing(process)
            time.sleep(chance.uniform(0, trial.publishing if in_publishing else trial.computing))
            process.send_signal(signal.SIGINT if landed % 4 == 3 else signal.SIGKILL)
            landed += process.wait() != 0
            trial.assert_whole()
        trial.assert_converges()


def test_kills_lose_nothing_and_converge(trial):
    kill_repeatedly(trial, KILLS or 3)


@LONG
@pytest.mark.parametrize("kind", ["labels", "weights", "shapes", "attributions", "phrases", "bigrams"])
def test_kills_in_every_other_ingest(shared, weights, tmp_path, kind):
    kill_repeatedly(Trial(shared, weights, tmp_path, kind), 3)


@pytest.mark.parametrize("limit", [100_000, 3_000_000], ids=["in a part", "in publishing"])
def test_writes_that_fail_lose_nothing(trial, limit):
    trial.reset()
    process = trial.launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    said = process.stderr.read()
    assert process.wait() == 1 and "File too large" in said and "Traceback" not in said
    trial.assert_whole()
    trial.assert_converges()


@LONG
def test_a_full_disk_loses_nothing(trial):
    def mount(options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", trial.db.parent]).returncode == 0

    if not mount("size=100m"):
        pytest.skip("needs the right to mount a small disk")
    try:
        failures = 0
        for spare in (0, 300_000, 1_500_000, 2_500_000, 3_500_000, 4_500_000, 6_000_000, 8_000_000):
            trial.reset()
            assert mount(f"remount,size={trial.start.stat().st_size + spare}")
            process = trial.launch()
            said = process.stderr.read()
            if process.wait():
                failures += 1
                assert "No space left" in said and "Traceback" not in said, said
            trial.assert_whole()
            assert mount("remount,size=100m")
            trial.assert_converges()
        assert failures >= 4
    finally:
        subprocess.run(["umount", trial.db.parent], check=True)


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """A scan of 100 pictures, stopped after two parts of 16 and 64. The list gets the files scanned after that."""
    folder, db, scanned = tiny.noise_folder(tmp_path / "noise", range(100)), tmp_path / "index.duckdb", []
    scan_shard = scanner.Scanner.__call__

    def counting(self, items, advance):
        if len(scanned) == 80 and not (tmp_path / "resumed").exists():
            raise KeyboardInterrupt
        scanned.extend(items)
        return scan_shard(self, items, advance)

    monkeypatch.setattr(scanner.Scanner, "__call__", counting)
    with pytest.raises(KeyboardInterrupt):
        tiny.scan(folder, db)
    (tmp_path / "resumed").touch()
    scanned.clear()
    return folder, db, scanned


@pytest.mark.parametrize(
    ("change", "redone"), [("none", 20), ("torn", 20 + 16), ("picture", 20 + 16), ("added", 21), ("weights", 100)]
)
def test_resuming_reuses_only_parts_that_are_whole_and_still_true(interrupted, tmp_path, change, redone):
    folder, db, scanned = interrupted
    options = {"model": (tiny.Tiny(1), tiny.PREPROCESSING)} if change == "weights" else {}
    if change == "torn":
        smallest = min(tmp_path.glob("*.parts/*/*/*.1.parquet"), key=lambda path: path.stat().st_size)
        smallest.write_bytes(smallest.read_bytes()[:100] + bytes(8) + smallest.read_bytes()[108:])
    if change in ("picture", "added"):
        tiny.noise_picture(500).save(folder / ("003.png" if change == "picture" else "003b.png"))
    tiny.scan(folder, db, **options)
    assert len(scanned) == redone and not (tmp_path / "index.duckdb.parts").exists()
    tiny.scan(folder, tmp_path / "unbroken.duckdb", **options)
    assert contents(db) == contents(tmp_path / "unbroken.duckdb")

"""The main question through SQL, the command and a sheet, beside its baselines, and the size of the index.

python benchmarks/questions.py [5000] [50000]    on the indexes that `scan.py inception` leaves
python benchmarks/questions.py --size [5000]     scans again, with --no-previews
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from photographs import DATA, WEIGHTS, photographs
from timing import actdb_command, alternating, process

BARE = "FROM activations WHERE layer = 'mixed4e' AND channel = 245 ORDER BY max_value DESC LIMIT 40"
SAVED = "FROM top_images('4e:245', excluding := ['cat'])"
QUESTION = ["top_images", "unit=4e:245", "excluding=cat"]
CACHE_SCRIPT = """
import json, sys, numpy as np
cache, coco = np.load(sys.argv[1]), json.load(open(sys.argv[2]))
cat = next(c["id"] for c in coco["categories"] if c["name"] == "cat")
with_cat = {a["image_id"] for a in coco["annotations"] if a["category_id"] == cat}
values, ids = cache["max_value"][:, 245], cache["ids"]
for i in [i for i in np.argsort(-values) if ids[i] not in with_cat][:40]:
    print(ids[i], values[i])
"""


def write_cache(db: Path, path: Path) -> None:
    """The script reads only the maxima, so only those are saved."""
    with duckdb.connect(db, read_only=True) as connection:
        ids = connection.sql("SELECT source_id::INTEGER AS id FROM images ORDER BY image_key").fetchnumpy()["id"]
        values = connection.sql("SELECT max_value FROM activations ORDER BY image_key, channel").fetchnumpy()[
            "max_value"
        ]
    np.savez_compressed(path, ids=ids, max_value=values.reshape(len(ids), -1))


def bytes_a_row(images: int, scratch: Path) -> float:
    folder, labels = photographs(images)
    db = scratch / "bare.duckdb"
    actdb_command("ingest", "images", folder, "--labels", labels, "--weights", WEIGHTS, "--no-previews", "--db", db)
    with duckdb.connect(db, read_only=True) as connection:
        return db.stat().st_size / connection.execute("SELECT count(*) FROM activations").fetchall()[0][0]


def report_size(images: int, scratch: Path) -> None:
    print(f"{images:,} images: {bytes_a_row(images, scratch):.2f} bytes a row without previews")


def measure(images: int, scratch: Path) -> None:
    db = DATA / f"inception{images}.duckdb"
    with duckdb.connect(db, read_only=True) as connection:
        sql = alternating({text: lambda text=text: connection.execute(text).fetchall() for text in (BARE, SAVED)}, 41)
    saved, bare = sql[SAVED] * 1e3, sql[BARE] * 1e3
    print(f"{images:,} images\n  top_images {saved:.1f} ms, {saved / bare:.2f}x a bare ORDER BY ({bare:.1f} ms)")
    write_cache(db, scratch / "cache.npz")
    times = alternating(
        {
            "script": lambda: process(
                sys.executable, "-c", CACHE_SCRIPT, scratch / "cache.npz", photographs(images)[1]
            ),
            "query": lambda: actdb_command("query", *QUESTION, "--db", db),
            "png": lambda: actdb_command("sheet", *QUESTION, "-o", scratch / "sheet.png", "--db", db),
            "jpg": lambda: actdb_command("sheet", *QUESTION, "-o", scratch / "sheet.jpg", "--db", db),
        },
        31,
    )
    query, script = times["query"], times["script"]
    print(f"  actdb query {query:.3f} s, {script / query:.2f}x faster than the cache script ({script:.3f} s)")
    for kind in ("png", "jpg"):
        print(f"  actdb sheet, {kind} {times[kind]:.3f} s, {times[kind] / query:.2f}x actdb query")
    print(f"  {db.stat().st_size / 1e6:.0f} MB with previews")


if __name__ == "__main__":
    work = report_size if "--size" in sys.argv else measure
    for count in [word for word in sys.argv[1:] if word != "--size"] or ["5000"]:
        with TemporaryDirectory() as folder:
            work(int(count), Path(folder))

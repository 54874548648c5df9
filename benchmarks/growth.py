"""Grow a copy of an index by 50 additions of 10 photographs, for saved_queries.py to time beside the original.

python benchmarks/growth.py [50000]    from the index that `scan.py inception` leaves, to grown50000.duckdb
"""

import shutil
import sys
from statistics import median

from photographs import DATA, WEIGHTS, photographs
from timing import actdb_command

ADDITIONS, EACH = 50, 10


def grow(images: int) -> None:
    folder, _ = photographs(images)
    db = shutil.copyfile(DATA / f"inception{images}.duckdb", DATA / f"grown{images}.duckdb")
    sources, added, times = sorted(folder.iterdir()), folder / "added", []
    added.mkdir()
    try:
        for addition in range(ADDITIONS):
            for source in sources[addition * EACH : (addition + 1) * EACH]:
                shutil.copyfile(source, added / source.name)
            times.append(actdb_command("ingest", "images", folder, "--weights", WEIGHTS, "--db", db).seconds)
            print(f"{times[-1]:.1f}", end=" ", flush=True)
    finally:
        shutil.rmtree(added)
    print(f"\nAn addition takes {median(times):.1f} s.")


if __name__ == "__main__":
    grow(int(sys.argv[1]) if sys.argv[1:] else 50_000)

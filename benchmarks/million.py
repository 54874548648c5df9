"""Make indexes of many images for saved_queries.py, with generated values in place of a model's.

    python benchmarks/million.py 5000 1280000

Each has a layer mixed4e of 64 channels, and 1,000 categories, of which an image has one, with a box.
"""

import sys
import time

from photographs import DATA

from actdb.index.lock import exclusive
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing

CHANNELS, SLAB = 64, 100_000
TABLES = """
USE _actdb_store;
UPDATE about SET next_id = 10 + 2 * $images;
INSERT INTO datasets VALUES (1, 'generated', '/generated', '/generated', false, false, NULL, 'images');
INSERT INTO scans VALUES (2, 'generated', 1, 'none', NULL, NULL, '', NULL, '', '{}', 224, 224, '', '{}', now(), now());
INSERT INTO layers VALUES (3, 2, 'mixed4e', 64, 14, 14, 8, 8, 16, 16, 'exact', true, 'peaks', NULL);
INSERT INTO label_sources (label_source_id, dataset_id, name) VALUES (4, 1, 'generated');
INSERT INTO categories
SELECT 4, coalesce(['cat', 'dog', 'car', 'truck', 'bus', 'person'][n + 1], 'class ' || n), NULL FROM range(1000) r(n);
INSERT INTO inputs
SELECT 10 + n, 1, format('n{:08d}/{:07d}.jpg', n * 1000 // $images, n), sha256(n::VARCHAR), true
FROM range($images) r(n);
INSERT INTO images SELECT input_key, '', 500, 375, 1, NULL FROM inputs;
INSERT INTO scan_images SELECT 2, input_key, 62.5, 0, 375, 375 FROM images;
INSERT INTO layer_inputs SELECT 3, input_key, 196 FROM images;
INSERT INTO checks SELECT 4, input_key, NULL, NULL FROM images;
INSERT INTO labels
SELECT 4, input_key, category, true FROM images
JOIN categories c ON c.rowid % 1000 = (input_key - 10) * 1000 // $images
ORDER BY input_key;
INSERT INTO objects
SELECT input_key + $images, 4, input_key, category, 150, 90, 200, 180, false, NULL, NULL FROM labels;
USE main
"""
VALUES = """
INSERT INTO _actdb_store.peaks
SELECT 3, $channel, 10 + n, -ln(random() * random()), hash(n, $channel) % 196,
    ln(random()), hash(n, $channel, 1) % 196, 0
FROM range($start, $stop) r(n)
"""


def generate(images: int) -> None:
    db = DATA / f"generated{images}.duckdb"
    DATA.mkdir(parents=True, exist_ok=True)
    db.unlink(missing_ok=True)
    with exclusive(db), writing(db, create=True) as connection:
        connection.execute(TABLES.replace("$images", str(images)))
        for start in range(0, images, SLAB):
            for channel in range(CHANNELS):
                connection.execute(VALUES, {"channel": channel, "start": start, "stop": min(start + SLAB, images)})
        started = time.perf_counter()
        rebuild_summaries(connection, 1, whole=True)
        print(f"{db}: summaries took {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    for count in sys.argv[1:]:
        generate(int(count))

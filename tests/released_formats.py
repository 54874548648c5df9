"""An index of each released format, and what its views held. Every row is generated.

When a new format is released, run `python tests/released_formats.py` once. It never replaces a fixture. The
index records where its inputs were, so set TMPDIR to a folder whose name says nothing, such as /generated.
"""

import contextlib
import hashlib
import json
import lzma
from pathlib import Path
from tempfile import TemporaryDirectory

import bigram_support
import duckdb
import tiny
import torch
from safetensors.torch import save_file

import actdb
from actdb.index.connection import FORMAT_VERSION, identifier
from actdb.index.objects import built_in_views
from actdb.index.upkeep import compact, set_default
from actdb.ingest.models.inception import InceptionV1

FIXTURES = Path(__file__).resolve().parent / "fixtures"
# Millions of its rows are all zero, and are only counted.
CONNECTIONS = [
    "connections WHERE list_dot_product(kernel, kernel) > 0",
    "(SELECT source_layer, target_layer, count(*) AS pairs FROM connections GROUP BY ALL)",
]


def digest(index, source, columns):
    """Of the rows as Python sees them, in any order, so that it rests on no hash of DuckDB's."""
    rows = index.query(f"SELECT {', '.join(map(identifier, columns))} FROM {source}").to_pylist()
    lines = sorted(json.dumps(row, default=str) for row in rows)
    return {"rows": len(rows), "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest()}


def sparse_inception_weights(path):
    """Nearly all zero, so that the fixture stays small."""
    torch.manual_seed(0)
    tensors = {}
    for name, tensor in InceptionV1().state_dict().items():
        module, kind = name.replace(".", "_").rsplit("_", 1)
        kept = torch.rand(tensor.shape) < (1 if kind == "bias" else 0.001)
        kept[0] |= module == "mixed3a_1x1"  # The unit that gets attributions.
        tensors[f"{module}_pre_relu_conv.{kind}"] = torch.randn(tensor.shape) * kept
    save_file(tensors, path)
    return path


def fill(db):
    pictures = tiny.noise_folder(Path("noise"), range(6))
    (pictures / "torn.png").write_bytes(b"\x89PNG")
    shapes = [{"bbox": [5, 5, 40, 30], "segmentation": [[5, 5, 45, 5, 25, 35]]}, {"bbox": [20, 10, 30, 30]}]
    coco = {
        "images": [{"id": n, "file_name": f"{n:03}.png", "width": 60, "height": 45} for n in range(5)],
        "categories": [{"id": 0, "name": "cat", "supercategory": "animal"}, {"id": 1, "name": "car"}],
        "annotations": [{"image_id": n, "category_id": n % 2, **shapes[n % 2]} for n in range(4)],
    }
    Path("labels.json").write_text(json.dumps(coco))
    tiny.scan(pictures, db, labels="labels.json", scan="tiny")
    weights = sparse_inception_weights(Path("sparse.safetensors"))
    actdb.ingest_images(pictures, weights=weights, layers="3a", scan="sparse", db=db)
    actdb.ingest_weights(scan="sparse", db=db)
    actdb.ingest_attributions("3a:0", scan="sparse", db=db)
    set_default(db, "tiny")
    actdb.set_note("second:3", "a note", db=db)
    actdb.save_query("best", "SELECT file_name FROM top_images($unit, k := $k)", params={"k": 2}, db=db)

    model = bigram_support.save_model(Path("tiny-lm"))
    bigram_support.ingest(model, db, vocab=300)
    Path("phrases.txt").write_text("ab cd\nef gh\nij kl\n")
    actdb.ingest_phrases("phrases.txt", model=str(model), db=db)
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE mine AS FROM range(3); CREATE VIEW my_view AS SELECT file_name FROM images")
    compact(db)


def main():
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        db = Path("index.duckdb").resolve()
        fill(db)
        sources = [view.name for view in built_in_views() if view.name != "connections"]
        sources += [*CONNECTIONS, "mine", "my_view", "best('second:3')"]
        with actdb.open(db) as index:
            columns = {source: index.query(f"FROM {source} LIMIT 0").column_names for source in sources}
            held = {source: {"columns": names} | digest(index, source, names) for source, names in columns.items()}
        with lzma.open(FIXTURES / f"format-{FORMAT_VERSION}.duckdb.xz", "xb") as file:
            file.write(db.read_bytes())
    lines = ",\n".join(f"{json.dumps(source)}: {json.dumps(about)}" for source, about in held.items())
    (FIXTURES / f"format-{FORMAT_VERSION}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()

"""`actdb demo`: pictures, text and bigrams, on data that needs no more than Hugging Face."""

import shlex
import sys
from pathlib import Path

import actdb
from actdb.demos.demo_bigrams import demo_bigrams
from actdb.demos.demo_pictures import make_demo_pictures
from actdb.demos.demo_text import demo_text
from actdb.errors import require_extra
from actdb.messages import say

MODEL = "timm/resnet18.a1_in1k"
LAYER = "layer4"
SCAN = "resnet18-demo"
TILES = 16


def demo(folder: Path, db: Path, bigrams: bool = True, device: str = "auto") -> None:
    require_extra("demo", "skimage", "timm", "transformer_lens")
    pictures, labels = folder / "demo-pictures", folder / "demo-labels.json"
    make_demo_pictures(pictures, labels)
    actdb.ingest_images(pictures, labels=labels, model=MODEL, layers=LAYER, scan=SCAN, device=device, db=db)
    with actdb.open(db) as index:
        [best] = index.query("category_units", {"layer": LAYER, "category": "cat", "k": 1, "scan": SCAN}).to_pylist()
        unit = f"{LAYER}:{best['channel']}"
        drawn = {folder / f"{query}.png": query for query in ("top_images", "top_non_cat_images")}
        for path, query in drawn.items():
            index.sheet(query, {"unit": unit, "k": TILES, "scan": SCAN}).save(path)
    say(f"By SQL, {unit} is the unit that most prefers cats (AUROC {best['auroc']:.2f}).\n")
    neuron, charts = None, []
    if bigrams:
        neuron, passages = demo_text(db, folder, device)
        charts = [passages, *demo_bigrams(db, folder, device)]

    print("\nLook at:", *drawn, *charts, sep="\n  ")
    print("\nThen try:", *next_steps(db, unit, neuron), sep="\n  ")


def next_steps(db: Path, unit: str, neuron: str | None) -> list[str]:
    """Each names the index. With ACTDB_DB set to it, the user's own first scan would land there too."""
    index, activate = shlex.quote(str(db)), shlex.quote(str(Path(sys.prefix) / "bin" / "activate"))
    commands = [
        "queries list",
        f"query category_units layer={LAYER} category=motorcycle k=5",
        f"sheet top_images unit={unit} containing=motorcycle k=8 --whole -o motorcycles.png",
        *([f"query top_tokens unit={neuron} k=5", "query bigram_completions first=' Golden' k=3"] if neuron else []),
        "serve",
    ]
    return [
        *([f"source {activate}"] if sys.prefix != sys.base_prefix else []),
        f"""duckdb -readonly {index} "FROM top_images('{unit}', excluding := ['cat', 'person'])\"""",
        *(f"actdb {command} --db {index}" for command in commands),
    ]

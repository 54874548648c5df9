"""The text part of `actdb demo`: Python's own help topics, beside its source code."""

import inspect
import json
from importlib import import_module
from pathlib import Path
from pydoc_data.topics import topics

import actdb
from actdb.messages import say

LAYER = "mlp3"
SCAN = "gpt2-demo"
MODULES = ("argparse", "calendar", "difflib", "fractions", "pathlib", "shutil", "statistics", "textwrap")
DOCUMENTS_EACH, LETTERS = 40, 500
LINES = 12


def make_demo_corpus(path: Path) -> None:
    prose = {topic: " ".join(text.replace("*", "").split()) for topic, text in topics.items()}
    code = {
        f"{module}.{name}": inspect.getsource(function)
        for module in MODULES
        for name, function in vars(import_module(module)).items()
        if inspect.isfunction(function) and function.__module__ == module and not function.__doc__
    }
    documents = [
        {"id": name, "text": text, "kind": kind}
        for kind, texts in {"help": prose, "code": code}.items()
        for text, name in list({text[:LETTERS]: name for name, text in texts.items()}.items())[:DOCUMENTS_EACH]
    ]
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))


def demo_text(db: Path, folder: Path, device: str = "auto") -> tuple[str, Path]:
    """Add a scan of text to the index. Return the neuron that most prefers code, and its sheet."""
    corpus, sheet = folder / "demo-text.jsonl", folder / "top_passages.png"
    make_demo_corpus(corpus)
    actdb.ingest_text(corpus, layers=LAYER, label_columns="kind", scan=SCAN, yes=True, device=device, db=db)
    with actdb.open(db) as index:
        [best] = index.query("category_units", {"layer": LAYER, "category": "code", "k": 1, "scan": SCAN}).to_pylist()
        unit = f"{LAYER}:{best['channel']}"
        index.sheet("top_passages", {"unit": unit, "k": LINES, "scan": SCAN}).save(sheet)
    say(f"By SQL, GPT-2's {unit} is the neuron that most prefers code to prose (AUROC {best['auroc']:.2f}).\n")
    return unit, sheet

"""Run a model once; ask questions for ever.

    index = actdb.open("actdb.duckdb")
    index.query("top_images", {"unit": "4e:55", "excluding": ["cat"]})

Each name is imported when it is first used, so reading an index never loads torch.
"""

from importlib import import_module
from typing import Any

from actdb.version import VERSION as __version__

HOMES = {
    "open": "actdb.api",
    "Index": "actdb.api",
    "UserError": "actdb.errors",
    "Preprocessing": "actdb.geometry",
    "ingest_images": "actdb.ingest.images",
    "ingest_labels": "actdb.ingest.labels",
    "ingest_bigrams": "actdb.ingest.bigrams.runs",
    "BigramSettings": "actdb.ingest.bigrams.settings",
    "ingest_phrases": "actdb.ingest.bigrams.phrases",
    "verify": "actdb.ingest.verifying",
    "list_layers": "actdb.ingest.models.listing",
    "save_query": "actdb.index.own_queries",
    "drop_query": "actdb.index.own_queries",
    "set_note": "actdb.index.notes",
    "get_note": "actdb.index.notes",
    "remove_note": "actdb.index.notes",
    "export": "actdb.index.export",
    "ingest_weights": "actdb.ingest.weights",
    "ingest_shapes": "actdb.ingest.shapes",
    "ingest_attributions": "actdb.ingest.attributions",
    "report": "actdb.render.report",
    "study": "actdb.workflows.study",
}

__all__ = ["__version__", *HOMES]


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'actdb' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)

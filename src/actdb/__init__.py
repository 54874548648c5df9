"""Run a model once; ask questions for ever.

    index = actdb.open("actdb.duckdb")
    index.query("top_images", {"unit": "4e:55", "excluding": ["cat"]})

Each name is imported when it is first used, so reading an index never loads torch.
"""

from lazy_loader import attach_stub

from actdb.version import VERSION as __version__  # noqa: F401

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)

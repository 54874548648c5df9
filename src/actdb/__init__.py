"""Run a model once; ask questions for ever.

    index = actdb.open("actdb.duckdb")
    index.query("top_images", {"unit": "4e:55", "excluding": ["cat"]})

Each name is imported when it is first used, so reading an index never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from actdb.version import VERSION as __version__

if TYPE_CHECKING:
    from actdb.api import Index, open
    from actdb.errors import UserError

HOMES = {
    "Index": "actdb.api",
    "UserError": "actdb.errors",
    "open": "actdb.api",
}

__all__ = ["Index", "UserError", "__version__", "open"]


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'actdb' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)

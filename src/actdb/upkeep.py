"""Looking after an index from Python. Each function does what the command of its name does."""

import os

from actdb.errors import UserError
from actdb.index import upkeep
from actdb.index.connection import index_path
from actdb.index.description import describe
from actdb.index.reading import reading

Db = str | os.PathLike[str] | None


def info(*, db: Db = None) -> dict[str, dict[str, str]]:
    """What the index holds: the facts under each heading of `actdb info`."""
    with reading(path := index_path(db)) as connection:
        return dict(describe(connection, path))


def default(name: str | None = None, *, clear: bool = False, db: Db = None) -> dict[str, list[str]]:
    """Make a scan the default of its model, or a run the default run. Returns the default scans and the default run."""
    if name and clear:
        raise UserError("Give a name or --clear, not both.")
    path = index_path(db)
    if name or clear:
        upkeep.set_default(path, name)
    with reading(path) as connection:
        return {kind: upkeep.defaults(connection, kind) for kind in ("scan", "run")}


def drop(
    kind: upkeep.Kind,
    name: str,
    *,
    dataset: str | None = None,
    scan: str | None = None,
    compact: bool = True,
    db: Db = None,
) -> None:
    """Remove a scan, layer, dataset, previews, labels, run or phrases. Unlike the command, this does not ask first."""
    upkeep.drop(index_path(db), kind, name, dataset, compact=compact, scan=scan)


def compact(*, discard_unfinished: bool = False, db: Db = None) -> tuple[int, int]:
    """Rewrite the index without its unused space, and return its bytes before and after."""
    return upkeep.compact(index_path(db), discard_unfinished)


def upgrade(*, db: Db = None) -> tuple[int, int]:
    """Bring the index to this actdb's format and queries, and return its format version before and after."""
    return upkeep.upgrade(index_path(db))

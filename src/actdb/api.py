"""What `import actdb` offers for reading an index."""

from __future__ import annotations  # Or help() fails on the types that are not imported.

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Self

from actdb.advice import advising
from actdb.index.connection import Confinement, Connection, Files, index_path, named_files, plain_errors
from actdb.index.questions import ask
from actdb.index.reading import reading

if TYPE_CHECKING:
    import pyarrow as pa
    from PIL import Image


class Index:
    """A read-only index. It connects for each call, or once inside `with`, so an idle notebook blocks nobody."""

    def __init__(self, path: str | os.PathLike[str] | None = None, files: Files = ()) -> None:
        self.path = index_path(path)
        self._confinement = Confinement(named_files(files))
        self._held: Connection | None = None
        self._closing = ExitStack()
        with self._connection():
            pass

    def __repr__(self) -> str:
        return f"actdb.open({str(self.path)!r})"

    def __enter__(self) -> Self:
        self._held = self._closing.enter_context(reading(self.path, self._confinement))
        return self

    def __exit__(self, *exception: object) -> None:
        self._held = None
        self._closing.close()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if self._held is None:
            with reading(self.path, self._confinement) as connection:
                yield connection
        else:
            with advising(self.path), plain_errors():
                yield self._held

    def query(self, name_or_sql: str, params: Mapping[str, Any] | None = None) -> pa.Table:
        """Run a saved query, or SQL with `$name` parameters."""
        with self._connection() as connection:
            return ask(connection, name_or_sql, params).arrow()

    def sheet(self, name_or_sql: str, params: Mapping[str, Any] | None = None, **options: Any) -> Image.Image:
        """Draw a query's rows. The options are those of `actdb sheet`, and `page` picks one of a long result."""
        from actdb.render.sheets import Sheet, SheetOptions

        page = options.pop("page", 1)
        with self._connection() as connection:
            return Sheet(connection, name_or_sql, params or {}, SheetOptions(**options)).picture(page)


def open(path: str | os.PathLike[str] | None = None, files: Files = ()) -> Index:
    """Open an index to read. Without a path: ACTDB_DB, or actdb.duckdb.

    SQL reads only the index, and the files and folders of your own that `files` names.
    """
    return Index(path, files)

"""Each format's migration: a function that turns the tables of the format before into its own.

The caller holds a transaction, and afterwards makes the summaries, views and macros afresh.
"""

from collections.abc import Callable

from actdb.index.connection import Connection
from actdb.index.migrations.format_2 import format_2

MIGRATIONS: dict[int, Callable[[Connection], None]] = {2: format_2}

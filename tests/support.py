"""Ways to use an index as its users do."""

import json
import subprocess
import sys
from pathlib import Path

import actdb

BIN = Path(sys.executable).parent


def command(*arguments, expect=0, **options):
    """Run the real `actdb` command. It must end with the expected status and no traceback."""
    done = subprocess.run([BIN / "actdb", *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr
    return done


def run_shell(db, sql):
    arguments = [BIN / "duckdb", "-readonly", "-json", "-bail", db, sql]
    return subprocess.run(arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def shell(db, sql):
    """Rows from the stock DuckDB shell."""
    done = run_shell(db, sql)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "[]")


def shell_error(db, sql):
    done = run_shell(db, sql)
    assert done.returncode != 0, done.stdout
    return done.stderr


def rows(db, name_or_sql, **params):
    """Rows from the Python API."""
    return actdb.open(db).query(name_or_sql, params).to_pylist()


def column(db, name_or_sql, **params):
    return actdb.open(db).query(name_or_sql, params).column(0).to_pylist()


def contents(db):
    """A count and a hash of the rows of every table, leaving out times and what depends on where the files are."""
    varying = "'created_at', 'updated_at', 'loaded_at', 'stamp', 'has_remains'"
    with actdb.open(db) as index:
        tables = index.query("SELECT schema_name || '.' || table_name FROM duckdb_tables()").column(0).to_pylist()
        every = " UNION ALL ".join(
            f"SELECT '{table}', count(*), sum(hash(t))::VARCHAR "
            f"FROM (SELECT COLUMNS(lambda c: c NOT IN ({varying})) FROM {table}) t"
            for table in tables
        )
        return {name: rest for name, *rest in zip(*index.query(every).to_pydict().values(), strict=True)}

"""Why each workaround for DuckDB is needed. When one of these fails, delete the workaround that cites it."""

import ast
from pathlib import Path

import duckdb
import pytest

import actdb


@pytest.fixture
def plain(tmp_path):
    with duckdb.connect(tmp_path / "plain.duckdb") as connection:
        yield connection


def test_an_unneeded_error_is_dropped(plain):
    assert plain.execute("SELECT a FROM (SELECT 1 AS a, error('no') AS checked)").fetchall() == [(1,)]
    with pytest.raises(duckdb.Error, match="no"):
        plain.execute("SELECT 1 FROM range(CASE WHEN true THEN error('no') ELSE 1 END)")


def test_a_bound_list_skips_no_rows(plain):
    plain.execute("CREATE TABLE t AS SELECT range AS key FROM range(1000)")

    def plan(where, values=None):
        return plain.execute(f"EXPLAIN (FORMAT json) FROM t WHERE {where}", values).fetchone()[1]

    assert '"Filters"' in plan("key IN (3, 500)")
    assert '"Filters"' not in plan("key IN (SELECT unnest(?))", [[3, 500]])


def test_parquet_rounds_huge_integers(plain, tmp_path):
    plain.sql(f"SELECT {2**70 + 1}::HUGEINT").to_parquet(str(tmp_path / "a.parquet"))
    assert int(plain.read_parquet(str(tmp_path / "a.parquet")).fetchall()[0][0]) == 2**70


def test_a_row_needs_its_parent_first(plain):
    plain.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES t (id))")
    with pytest.raises(duckdb.ConstraintException):
        plain.execute("INSERT INTO t VALUES (1, NULL), (2, 1)")


def test_a_new_macro_is_bound_up_to_a_table_that_a_parameter_names(plain):
    with pytest.raises(duckdb.CatalogException):
        plain.execute("CREATE MACRO a(t) AS TABLE FROM missing")
    plain.execute("CREATE MACRO a(t) AS TABLE FROM query_table(t), missing")


def test_only_the_index_package_uses_a_connection():
    """Others may hold one, to hand it back."""
    root = Path(actdb.__file__).parent
    uses = [
        f"{path.relative_to(root)}:{node.lineno}"
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in ("execute", "fetchall", "fetchmany", "fetchone", "cursor")
    ]
    assert uses and [use for use in uses if not use.startswith("index")] == []

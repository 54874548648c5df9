"""The code that reads or writes SQL as text, against DuckDB's own reading of any awkward string."""

import duckdb
from hypothesis import given
from hypothesis import strategies as st

import actdb
from actdb.index.connection import literal
from actdb.index.objects import with_quoted_parameters
from actdb.index.own_queries import assemble, with_default
from actdb.index.questions import without_semicolon
from actdb.index.shown_sql import as_sql
from actdb.queries.catalog import parse

PIECES = ["$k", "$K2", "$$", "'", '"', ";", "--", "/*", "*/", ":", "=", "\\", "\n", " ", "é", "猫", "\u2028", "@param"]
awkward = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
DUCKDB = duckdb.connect()


def answer(sql):
    return DUCKDB.execute(sql).fetchall()[0]


def comment(text):
    return "-- " + text.replace("\n", " ")


@given(st.lists(st.text() | awkward, max_size=3))
def test_shown_values_are_printable_and_mean_themselves(texts):
    assert answer(f"SELECT {as_sql(texts)}") == (texts,)
    assert not {"\n", "\x1b", "\0"} & set(as_sql(texts))


@given(awkward, awkward, awkward)
def test_only_real_parameters_are_renamed(before, after, remark):
    sql = f"SELECT {literal(before)}, $k, {literal(after)} {comment(remark)}\n, $K + 1"
    assert answer(f'{with_quoted_parameters(sql)} FROM (SELECT 7 AS "$k")') == (before, 7, after, 8)


@given(awkward, awkward, st.sampled_from(["", ";", " ;\n", ";;"]))
def test_a_statement_loses_its_last_semicolon_and_no_other(text, remark, end):
    sql = f"SELECT {literal(text)}{end} {comment(remark)}"
    assert answer(f"FROM (\n{without_semicolon(sql)}\n)") == (text,)


@given(awkward | st.lists(awkward, max_size=2) | st.integers(-(2**62), 2**62) | st.booleans())
def test_a_default_comes_back_from_a_saved_header_or_is_refused(default):
    try:
        query = assemble(parse("q", "SELECT $k", "yours"), [with_default("k", default)], None)
    except actdb.UserError as error:
        assert "must be one line" in str(error) and {"\n", "\u2028"} & set("".join(default))
    else:
        [parameter] = query.parameters
        assert answer(f"SELECT ({parameter.default})::{parameter.type}") == (default,)

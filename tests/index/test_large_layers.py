"""A large layer's summaries, which are extended or put off, are those that a small layer would have."""

import pytest
from support import column, rows
from text_support import documents

import actdb
from actdb.index.summaries import units

LABELS = {"layers": "mlp1", "context": 24, "label_columns": "genre"}
RANKED = "SELECT DISTINCT ranked_images FROM describe_units('mlp1')"


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(units, "LARGE", 0)
    return monkeypatch


def test_additions_give_the_summaries_of_one_scan(large, tiny_lm, tmp_path):
    grown, whole = tmp_path / "grown.duckdb", tmp_path / "whole.duckdb"
    actdb.ingest_text(documents(30), model=tiny_lm, db=whole, **LABELS)
    for count in (20, 21, 30):
        summary = actdb.ingest_text(documents(count), model=tiny_lm, db=grown, **LABELS)
        assert column(grown, RANKED) == [summary.passages]
        assert not actdb.verify(sample=0, db=grown).problems
    for got, right in zip(*(rows(db, "describe_units", layer="mlp1") for db in (grown, whole)), strict=True):
        assert got == {
            name: pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value
            for name, value in right.items()
        }


def test_rankings_wait_for_more_than_a_few_additions_and_say_so(large, tiny_lm, tmp_path):
    large.setattr(units, "MOST_UNRANKED", 0.2)
    db = tmp_path / "actdb.duckdb"
    first, second = (actdb.ingest_text(documents(count), model=tiny_lm, db=db, **LABELS) for count in (20, 21))
    assert column(db, RANKED) == [first.passages] and second.passages > first.passages
    assert not actdb.verify(sample=0, db=db).problems
    third = actdb.ingest_text(documents(40), model=tiny_lm, db=db, **LABELS)
    assert column(db, RANKED) == [third.passages]

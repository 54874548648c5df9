"""Stored descriptions of units stay true as an index changes, and scans are never mixed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from labels_support import add_dataset, add_scan, rows
from support import command
from units_support import CHANNELS, CONSTANT, World

import actdb
from actdb.index.references import remove_from_scan
from actdb.index.summaries import bands, rankings, rebuild_summaries
from actdb.index.summaries.selectivity import doubled_ranks
from actdb.index.writing import writing


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@given(
    arrays(
        np.float32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.sampled_from([-1, -0.0, 0, 2, np.inf])
    )
)
def test_tied_values_share_their_mean_rank(values):
    expected = [[2 * (row < value).sum() + (row == value).sum() - 1 for value in row] for row in values]
    assert doubled_ranks(values).tolist() == expected


def test_descriptions_follow_images_and_labels_whatever_the_size_of_a_band(world, monkeypatch):
    whole = world.ask("describe_units", layer="conv")
    monkeypatch.setattr(bands, "BAND_VALUES", 3 * 240)
    monkeypatch.setattr(rankings, "BLOCK_UNITS", 4)
    monkeypatch.setattr(rankings, "BLOCK_VALUES", 4 * 70)
    with writing(world.db) as connection:
        connection.execute("DELETE FROM _actdb_store.unit_profiles; DELETE FROM _actdb_store.unit_rankings")
        rebuild_summaries(connection, world.dataset_id)
    assert world.ask("describe_units", layer="conv") == whole

    with writing(world.db) as connection:
        (scan_id,) = connection.execute("SELECT scan_id FROM _actdb_store.scans").fetchone()
        leaving = connection.execute("SELECT image_key FROM images WHERE file_name IN ?", [world.names[:40]]).fetchall()
        remove_from_scan(connection, scan_id, [key for (key,) in leaving])
        rebuild_summaries(connection, world.dataset_id)
    described = world.ask("describe_units", layer="conv")
    with np.errstate(invalid="ignore"):
        correlations = np.corrcoef(world.values["max"][:, 40:]).round(5) - 3 * np.eye(CHANNELS)
    correlations[:, CONSTANT] = -2
    for channel, row in enumerate(described):
        assert (row["images"], row["top"]) == (200, world.values["max"][channel, 40:].max())
        expected = (correlations[channel].argmax(), correlations[channel].max())
        found = (row["closest_channel"], row["closest_correlation"])
        assert found == ((None, None) if channel == CONSTANT else pytest.approx(expected, abs=2e-5))

    assert described[2]["best_category"] == "kite"
    command("drop", "labels", "lvis.json", "--yes", "--db", world.db)
    (best,) = world.ask("unit_categories", unit="conv:2", pole="max", k=1)
    assert world.ask("describe_units", layer="conv")[2]["best_category"] == best["category"] != "kite"


def test_two_scans_are_compared_only_when_both_are_named(world):
    world.add_scan("reversed", {pole: values[::-1] for pole, values in world.values.items()})
    for query, params in (("similar_units", {"unit": "conv:1"}), ("describe_units", {"layer": "conv"})):
        with pytest.raises(actdb.UserError, match="Say which scan: reversed, scan"):
            world.ask(query, **params)
    best = world.ask("similar_units", unit="conv:1", scan="scan", other_scan="reversed")[0]
    assert (best["scan"], best["channel"], best["correlation"]) == ("reversed", CHANNELS - 2, 1)
    assert (best["given_scan"], best["given_unit"], best["images"]) == ("scan", "conv:1", 240)
    assert {row["scan"] for row in world.ask("similar_units", unit="conv:1", scan="reversed")} == {"reversed"}
    assert [row["channel"] for row in world.ask("dead_units", layer="conv", scan="reversed")] == [5, 4]

    add_scan(world.db, add_dataset(world.db, world.folder, {"a.jpg": (9, 9)}, "others"), "elsewhere")
    with pytest.raises(actdb.UserError, match="no image in common"):
        world.ask("similar_units", unit="conv:1", scan="scan", other_scan="elsewhere")


def test_one_unlabelled_image_and_no_grid(tmp_path):
    db = tmp_path / "actdb.duckdb"
    add_scan(db, add_dataset(db, tmp_path, {"a.jpg": (9, 9)}), grid=1, centres="none")
    row = rows(db, "describe_units", layer="conv")[0]
    assert (row["images"], row["is_dead"], row["best_categories"]) == (1, False, [])
    assert {row[name] for name in ("selectivity", "border_share", "closest_channel")} == {None}
    assert sum(row["images"] for row in rows(db, "value_histogram", unit="conv:0")) == 1
    with pytest.raises(actdb.UserError, match="every cell is on its border"):
        rows(db, "border_units", layer="conv")
    for query in ("unit_categories", "common_labels"):
        with pytest.raises(actdb.UserError, match="have no labels"):
            rows(db, query, unit="conv:0")

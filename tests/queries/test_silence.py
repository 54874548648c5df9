"""Silence is not a peak, a unit below zero is not always dead, and summaries are those of the stored values."""

import json
import shutil

import duckdb
import numpy as np
import pytest
import torch
from PIL import Image
from support import column, command, rows
from torch import nn

import actdb

IMAGES, RED = 40, 33
PLAIN = actdb.Preprocessing(resize=32, crop=(32, 32), mean=(0, 0, 0), std=(1, 1, 1))


def detector():
    """Channel 0 fires on red, 1 on anything and 2 on nothing. Each logit stays below zero, and follows the green."""
    model = nn.Sequential()
    layers = {"conv": nn.Conv2d(3, 3, 4, stride=4), "relu": nn.ReLU(), "norm": nn.BatchNorm2d(3)}
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(3, 2)}
    for name, layer in layers.items():
        model.add_module(name, layer)
    with torch.no_grad():
        model.conv.weight[:] = torch.tensor([[1.0, -1, 0], [0, 1, 0], [0, 0, -1]])[..., None, None] / 16
        model.conv.bias[:] = torch.tensor([-0.7, 0.1, -0.1])
        model.norm.bias[:] = -0.25
        model.fc.weight[:] = torch.tensor([0.0, 1, 0])
        model.fc.bias[:] = -5
    return model, PLAIN


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """One picture has a red spot, on a cat. The first 26 have a person, in the corner where a tie would be placed."""
    folder = tmp_path_factory.mktemp("silence")
    (folder / "pictures").mkdir()
    random, boxes = np.random.default_rng(0), []
    for number in range(IMAGES):
        pixels = random.integers(40, 120, (32, 32, 3), dtype=np.uint8)
        if number == RED:
            pixels[12:16, 20:24] = 255, 0, 0
            boxes.append({"image_id": number, "category_id": 1, "bbox": [16, 8, 12, 12]})
        if number < 26:
            boxes.append({"image_id": number, "category_id": 0, "bbox": [0, 0, 12, 12]})
        Image.fromarray(pixels).save(folder / "pictures" / f"{number:02}.png")
    images = [{"id": number, "file_name": f"{number:02}.png", "width": 32, "height": 32} for number in range(IMAGES)]
    categories = [{"id": 0, "name": "person"}, {"id": 1, "name": "cat"}]
    labels, db = folder / "labels.json", folder / "index.duckdb"
    labels.write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    layers = ["conv", "relu", "norm", "fc"]
    actdb.ingest_images(folder / "pictures", labels=labels, model=detector(), layers=layers, db=db)
    return db


@pytest.mark.parametrize("layer", ["relu", "norm"])
def test_a_silent_image_is_no_top_image_and_has_no_place(db, layer):
    unit = f"{layer}:0"
    [only] = rows(db, "top_images", unit=unit)
    assert (only["file_name"], only["peak_row"], only["peak_col"]) == (f"{RED}.png", 3, 5)
    assert len(rows(db, "top_peaks", unit=unit)) == len(rows(db, "unit_crops", units=[unit])) == 1
    assert rows(db, "top_images", unit=unit, pole="min") == rows(db, "top_images", unit=unit, excluding=["cat"]) == []
    placed = "SELECT count(max_row) FROM activations WHERE layer = $layer AND channel = 0"
    assert column(db, placed, layer=layer) == [1]
    assert {row["channel"] for row in rows(db, "image_units", image="00.png", layer=layer)} == {1}


def test_labels_and_borders_are_judged_on_peaks_alone(db):
    shares = {row["label"]: row for row in rows(db, "label_shares", unit="relu:0", groups=["person", "cat"], k=[20])}
    assert (shares["person"]["share"], shares["cat"]["share"], shares["cat"]["top_images"]) == (0, 1, 1)
    assert shares["person"]["base_rate"] == 26 / IMAGES
    assert column(db, "SELECT category FROM common_labels('relu:0')") == ["cat"]
    assert column(db, "SELECT category FROM categories_under_peak('relu:0') WHERE peaks_on > 0") == ["cat"]
    assert column(db, "SELECT border_share FROM border_units('relu') WHERE channel <> 1") == [0]
    assert column(db, "SELECT border_share FROM border_units('relu', pole := 'min') WHERE channel <> 1") == []


def test_silent_images_count_at_the_floor_in_statistics_and_are_drawn_whole(db):
    assert column(db, "SELECT sum(images)::INTEGER FROM value_histogram('relu:0')") == [IMAGES]
    samples = rows(db, "quantile_samples", unit="relu:0", quantiles=[1, 0.5], k=1)
    assert [(row["value"] > 0, row["peak_x"] is None) for row in samples] == [(True, False), (False, True)]
    assert actdb.open(db).sheet("quantile_samples", {"unit": "relu:0"}).width > 128
    assert column(db, "SELECT firing_share FROM unit_summary('norm:0')") == [1 / IMAGES]


def test_only_a_unit_that_passes_nothing_on_is_dead(db):
    for layer, dead in (("conv", [2]), ("relu", [2]), ("norm", [2]), ("fc", [])):
        assert column(db, "SELECT channel FROM describe_units($layer) WHERE is_dead", layer=layer) == dead
        assert column(db, "SELECT channel FROM dead_units($layer)", layer=layer) == dead
    assert column(db, "SELECT max(top) < 0 FROM describe_units('fc')") == [True]


@pytest.mark.parametrize(
    "damage",
    ["UPDATE _actdb_store.unit_profiles SET top = 99 WHERE channel = 1", "DELETE FROM _actdb_store.input_labels"],
)
def test_verify_notices_a_wrong_summary_and_upgrade_makes_it_afresh(db, damage, tmp_path):
    copy = shutil.copyfile(db, tmp_path / "copy.duckdb")
    with duckdb.connect(copy) as meddler:
        meddler.execute(damage)
    assert "summary is wrong" in command("verify", "--sample", 0, "--db", copy, expect=1).stdout
    command("upgrade", "--db", copy)
    assert actdb.verify(sample=0, db=copy).problems == []
    assert rows(copy, "describe_units", layer="relu") == rows(db, "describe_units", layer="relu")

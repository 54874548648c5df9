"""Facets, effects, heat maps, trials and comparisons say what is known to be so."""

import shutil

import numpy as np
import pytest
import tiny
import torch
from explorer_support import serving
from PIL import Image
from support import column, command, rows, shell
from test_literal import RESNET, stored_maps

import actdb
from actdb.ingest.leaders import Leaders

ANIMALS, VEHICLES = {"cat", "dog", "bear", "sheep", "horse", "teddy bear"}, {"car", "bus", "truck", "train"}


@pytest.fixture(scope="module")
def explained(coco_index, tmp_path_factory):
    db = shutil.copyfile(coco_index, tmp_path_factory.mktemp("explained") / "actdb.duckdb")
    command("ingest", "attributions", "--unit", "4e:831,4e:499", "--top", "100", "--db", db)
    return db


def test_a_mixed_unit_splits_into_animals_and_vehicles(explained):
    facets, members = (
        shell(explained, "FROM unit_facets('4e:831')"),
        rows(explained, "facet_images", unit="4e:831", k=100),
    )
    assert len(facets) == 2 and sum(row["images"] for row in facets) == len(members) == 100
    for facet, (own, other) in enumerate([(ANIMALS, VEHICLES), (VEHICLES, ANIMALS)], 1):
        held = [set(row["categories"]) for row in members if row["facet"] == facet]
        assert sum(bool(each & own) for each in held) > 3 * sum(bool(each & other and not each & own) for each in held)
    assert not set(facets[0]["own_inputs"]) & set(facets[1]["own_inputs"])
    assert facets[0]["labels"][0].startswith("cat ")


def test_inception_names_the_classes_that_a_unit_drives(explained):
    [best] = rows(explained, "category_units", layer="4e", category="zebra", k=1, min_images=5)
    moved = rows(explained, "unit_effects", unit=f"4e:{best['channel']}", k=3, measure="logit")
    # Its top 50 hold all eight photographs of zebras, and the model is sure of each.
    assert {row["output"]: row["probability"] for row in moved[:3]}["zebra"] == pytest.approx(8 / 50, abs=0.01)


def test_the_report_and_the_page_open_with_the_evidence(explained, tmp_path):
    page = actdb.report("4e:831", tmp_path / "report.html", db=explained).read_text()
    places = [page.index(f'<section id="{name}">') for name in ("facets", "attributions", "effects", "poles")]
    assert places == sorted(places) and "fall into 2 facets" in page and "no map" not in page
    with serving(explained) as site:
        assert "cat 7" in (text := site.get("/unit", unit="4e:831", view="heat").text) and "Siberian husky" in text


def test_a_scan_keeps_the_maps_of_each_units_top_images_and_no_others(coco_index):
    keys = column(coco_index, "SELECT image_key FROM images")
    for unit in ("mixed4e:0", "mixed4e:831"):
        tops = {
            row["image_key"]
            for pole in ("max", "min")
            for row in rows(coco_index, "top_images", unit=unit, pole=pole, k=20)
        }
        assert set(stored_maps(coco_index, unit, keys)) == tops


def test_maps_follow_additions_and_go_with_the_previews(tmp_path):
    grown, whole = tmp_path / "grown.duckdb", tmp_path / "whole.duckdb"
    for count in (30, 31, 90):
        tiny.scan(tiny.noise_folder(tmp_path / f"{count}" / "noise", range(count)), grown, dataset="noise")
    tiny.scan(tmp_path / "90" / "noise", whole)
    held = "SELECT channel, name, levels FROM _actdb_store.top_maps NATURAL JOIN _actdb_store.inputs ORDER BY ALL"
    assert rows(grown, held) == rows(whole, held) != []
    actdb.drop("previews", "noise", db=grown)
    tiny.scan(tmp_path / "90" / "noise", tmp_path / "private.duckdb", previews=False)
    assert rows(grown, held) == rows(tmp_path / "private.duckdb", held) == []


def test_a_trial_gives_the_scans_own_value_and_rank_and_changes_nothing(coco_index, shared, tmp_path):
    before, third = coco_index.read_bytes(), rows(coco_index, "top_images", unit="4e:831", k=3)[2]
    photo = shared / "coco" / "photos" / third["file_name"]
    said = command("try", photo, "--unit", "4e:831", "-o", tmp_path / "a.png", "--db", coco_index).stdout
    assert f"{third['value']:.4g} at row {third['peak_row']}, column {third['peak_col']}, which would rank 3." in said
    assert Image.open(tmp_path / "a.png").width > 300 and coco_index.read_bytes() == before


class Planted(torch.nn.Module):
    """Each unit is a pattern of a layer's channels: those of one photograph's strongest cell.

    The last unit is the larger of the two patterns that have least in common.
    """

    def __init__(self, body, patterns):
        super().__init__()
        self.body, self.units = body, torch.nn.Identity()
        self.register_buffer("patterns", patterns)
        self.pair = list(divmod(int((patterns @ patterns.T).argmin()), len(patterns)))

    def forward(self, pixels):
        singles = torch.einsum("bchw,uc->buhw", self.body(pixels), self.patterns)
        return self.units(torch.cat([singles, singles[:, self.pair].amax(1, keepdim=True)], 1))


@pytest.fixture(scope="module")
def resnet(gpt2, shared, tmp_path_factory):
    db, coco = tmp_path_factory.mktemp("resnet") / "actdb.duckdb", shared / "coco"
    actdb.ingest_images(coco / "photos", labels=coco / "instances_boxes.json", model=RESNET, layers="layer4", db=db)
    return db


def test_a_resnets_best_cat_unit_moves_cat_classes_most(resnet):
    [best] = rows(resnet, "category_units", layer="layer4", category="cat", k=1)
    actdb.ingest_attributions(unit := f"layer4:{best['channel']}", top=50, db=resnet)
    assert rows(resnet, "unit_effects", unit=unit, k=1)[0]["output"] in ("tabby", "tiger cat", "Egyptian cat")


def test_planted_units_get_as_many_facets_as_they_have_patterns(resnet, shared, tmp_path):
    db, model = tmp_path / "planted.duckdb", actdb.load_model(layers="layer2", db=resnet)
    photos = sorted((shared / "coco" / "photos").iterdir())[:300]
    cells = [model(photo)["layer2"] for photo in photos[:10]]
    strongest = torch.stack([each[each.norm(dim=1).argmax()] for each in cells])
    patterns = torch.nn.functional.normalize(strongest - torch.cat(cells).mean(0))
    body = torch.nn.Sequential(*list(model.module.children())[:6])
    planted = Planted(body, patterns).eval(), model.preprocessing
    actdb.ingest_images(photos, model=planted, layers="units", db=db)
    units = [f"units:{number}" for number in range(11)]
    actdb.ingest_attributions(units, source="body", top=100, effects=False, model=planted, db=db)
    *singles, larger = [len(rows(db, "unit_facets", unit=unit)) for unit in units]
    assert larger == 2 and singles.count(1) >= 9


def test_units_are_matched_by_content_across_datasets_and_changes_are_found(tmp_path):
    db, (model, preprocessing) = tmp_path / "actdb.duckdb", (tiny.Tiny(), tiny.PREPROCESSING)
    first = tiny.noise_folder(tmp_path / "first", range(60))
    second = tiny.noise_folder(tmp_path / "second", range(10, 80))
    for number, path in enumerate(sorted(second.iterdir(), reverse=True)):
        path.rename(path.with_name(f"renamed{number}.png"))
    tiny.scan(first, db, model=(model, preprocessing), scan="before")
    [layer] = rows(db, "FROM layers")
    name, last = layer["layer"], layer["channels"] - 1
    order = [0, last, *range(2, last), 1]
    model.get_submodule(name).register_forward_hook(lambda _, __, output: output[:, order])
    tiny.scan(second, db, model=(model, preprocessing), scan="after")
    asked = {"layer": name, "scan": "before", "other_scan": "after"}
    matched = rows(db, "matched_units", **asked)
    assert {row["channel"]: row["partner"] for row in matched} == {own: f"{name}:{to}" for own, to in enumerate(order)}
    for row in matched:
        assert (row["correlation"], row["same_place"], row["images"]) == (pytest.approx(1, abs=1e-4), 1, 50)
        assert row["chance_correlation"] < 0.6 and row["chance_same_place"] < 0.9
    changed = rows(db, "changed_units", k=3, **asked)
    assert {row["channel"] for row in changed[:2]} == {1, last} and changed[2]["correlation"] == changed[2][
        "top_overlap"
    ] == 1
    shared = "FROM activations WHERE scan = 'before' AND file_name >= '010'"
    values = [
        column(
            db,
            f"SELECT max_value {shared} AND channel = {channel} ORDER BY file_name",
        )
        for channel in (1, last)
    ]
    assert changed[0]["correlation"] == pytest.approx(np.corrcoef(values)[0, 1], abs=1e-4)
    assert rows(db, "similar_units", unit=f"{name}:1", k=1, scan="before", other_scan="after")[0]["channel"] == last


def test_a_picture_that_is_scanned_twice_pushes_out_no_other_map():
    found, leaders = np.random.default_rng(0).normal(size=(21, 1, 9)).astype(np.float32), Leaders(1)
    found[:, 0, 0], found[:, 0, 1] = np.arange(21, 0, -1), 0
    assert [len(leaders(each).mapped) for each in (*found[:19], *found)] == [1] * 39 + [0]

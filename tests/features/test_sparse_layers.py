"""A sparse layer beside the same values stored densely, and directions beside the channels that they mix."""

import json
import shutil

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import save_file
from support import column, command, rows
from torch import nn

import actdb
from actdb.index.reading import reading
from actdb.queries.catalog import built_in_queries
from actdb.render.heat import with_maps
from actdb.render.shades import POSITIVE
from actdb.render.tiles import read_tiles

IMAGES = 60
DEAD, ALWAYS = 0, 1


class Thresholds(nn.Module):
    """Each channel is active in its own share of the pictures: one never, and one at every cell."""

    def __init__(self, model):
        super().__init__()
        pictures = np.stack(
            [tiny.PREPROCESSING.cropped(tiny.PREPROCESSING.resized(tiny.noise_picture(n))) for n in range(IMAGES)]
        )
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (tiny.PREPROCESSING.mean, tiny.PREPROCESSING.std))
        maxima = model.second(
            model.first((torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255 - mean) / std).relu()
        ).amax((2, 3))
        levels = torch.stack(
            [values.quantile(share) for values, share in zip(maxima.T, torch.linspace(0.05, 0.95, 20), strict=True)]
        )
        levels[DEAD], levels[ALWAYS] = 99, -9
        self.register_buffer("levels", levels.detach() + 1e-3)

    def forward(self, grids):
        return (grids - self.levels.view(-1, 1, 1)).relu()

    def encode(self, vectors):
        return (vectors - self.levels).relu()


class Twin(tiny.Tiny):
    def __init__(self):
        super().__init__()
        self.dense = Thresholds(self)

    def forward(self, x):
        return self.dense(self.second(self.relu(self.first(x))))


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The scan is made in two steps, as one that was added to."""
    folder, model = tmp_path_factory.mktemp("twins"), Twin()
    db, options = folder / "index.duckdb", {"model": (model, tiny.PREPROCESSING)}
    coco = {
        "images": [{"id": n, "file_name": f"{n:03}.png", "width": 60, "height": 45} for n in range(IMAGES - 5)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["cat", "car", "dog"])],
        "annotations": [{"image_id": n, "category_id": n % 3, "bbox": [n % 20, 5, 25, 30]} for n in range(45)],
    }
    (folder / "labels.json").write_text(json.dumps(coco))
    tiny.scan(tiny.noise_folder(folder / "noise", range(40)), db, layers="dense", **options)
    options |= {"sae": model.dense, "name": "sparse"}
    tiny.scan(folder / "noise", db, **options)
    tiny.scan(tiny.noise_folder(folder / "noise", range(IMAGES)), db, labels=folder / "labels.json", **options)
    return db


VALUES = {
    "category": "cat",
    "groups": ["cat", "car/dog"],
    "first_group": "cat",
    "second_group": "car",
    "peak_on": ["cat"],
}
VARIATIONS = {"k": [3], "pole": ["min"], "excluding": [["dog"]], "threshold": [-1, 0.05], "max_share": [0.3]}
VARIATIONS |= {"min_correlation": [0], "channels": [[3, 9, 19]], "peak_off": [["cat"]]}
ABOUT_UNITS = [
    query for query in built_in_queries()
    if query.name == "unit_crops" or (query.topic in ("images", "units", "peaks") and query.name != "objects_in_view")
]  # fmt: skip


@pytest.mark.parametrize("query", ABOUT_UNITS, ids=lambda query: query.name)
def test_every_query_gives_the_same_answer(twins, query):
    names, compared = {p.name for p in query.parameters}, 0
    variations = [{}, *({name: value} for name in names & VARIATIONS.keys() for value in VARIATIONS[name])]
    with actdb.open(twins) as index:
        for channel, varied in [(n, {}) for n in (DEAD, ALWAYS, 19) if "unit" in names] + [(9, v) for v in variations]:

            def ask(layer, channel=channel, varied=varied):
                own = {
                    "unit": f"{layer}:{channel}",
                    "layer": layer,
                    "other_scan": index.query("SELECT scan FROM scans")[0][0].as_py(),
                    "image": "007.png",
                    "units": [f"{layer}:{n}" for n in range(20)],
                }
                given = {p.name: (VALUES | own)[p.name] for p in query.parameters if p.default is None} | varied
                table = index.query(query.name, given)
                return table.drop_columns(
                    list({"layer", "given_unit", "density", "partner"} & set(table.column_names))
                ).to_pylist()

            dense, sparse = ask("dense"), ask("sparse")
            assert len(dense) == len(sparse), varied
            for one, other in zip(dense, sparse, strict=True):
                assert other == {
                    n: pytest.approx(v, abs=3e-5) if isinstance(v, float) else v for n, v in one.items()
                }, varied
            compared += len(dense)
    assert compared


def test_only_nonzeros_are_stored_and_they_give_exact_maps_densities_and_overlaps(twins):
    model, maps = Twin(), {}
    for name in column(twins, "SELECT file_name FROM images"):
        pixels = np.array(tiny.PREPROCESSING.cropped(tiny.PREPROCESSING.resized(tiny.noise_picture(int(name[:3])))))
        values = (pixels / 255 - tiny.PREPROCESSING.mean) / tiny.PREPROCESSING.std
        maps[name] = (
            model(torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None])[0].flatten(1).detach().numpy()
        )
    active = np.hstack(list(maps.values())) > 0
    assert column(twins, "SELECT count(*) FROM _actdb_store.nonzeros") == [active.sum()]
    assert [row["density"] for row in rows(twins, "describe_units", layer="sparse")] == pytest.approx(active.mean(1))
    found = rows(twins, "cofiring_features", unit="sparse:3")
    overlaps = (active & active[3]).sum(1) / (active | active[3]).sum(1)
    assert {row["channel"]: row["jaccard"] for row in found} == pytest.approx(
        {n: x for n, x in enumerate(overlaps) if x and n != 3}
    )

    with reading(twins) as connection:
        tiles = with_maps(
            connection, read_tiles(connection, rows(twins, "top_images", unit="sparse:3", excluding="cat"))
        )
    for tile in tiles:
        assert tile.heat["map"] == pytest.approx(maps[tile.image["file_name"]][3], abs=1e-5)
    assert rows(twins, "top_images", unit=f"sparse:{DEAD}") == []


def test_the_heat_is_at_the_peak_and_the_report_has_the_features_neighbours(twins, tmp_path):
    def drawn(**options):
        picture = actdb.open(twins).sheet("top_images", {"unit": "sparse:19", "k": 1}, title="", **options)
        return np.asarray(picture)[:, 18 : 18 + 128].astype(int)  # The columns of the first tile.

    below_legend = drawn(heat=True)[60:]
    _, columns_at = np.nonzero((abs(below_legend - POSITIVE) < 70).all(2))
    assert abs(columns_at.mean() - 64) < 12, "a crop is centred on its peak"
    page = actdb.report("sparse:3", tmp_path / "report.html", db=twins).read_text()
    assert "Features that fire with it" in page and "InceptionV1" not in page
    assert "passed from Python" in actdb.verify(model=(Twin(), tiny.PREPROCESSING), db=twins).not_recomputed[0]


def test_an_encoder_with_negative_values_is_refused(twins, tmp_path):
    class Signed:
        def encode(self, vectors):
            return vectors

    with pytest.raises(actdb.UserError, match="gives negative values"):
        tiny.scan(twins.parent / "noise", tmp_path / "index.duckdb", sae=Signed())


MATRIX, BIASES, NAMES = (
    torch.eye(20)[[3, 5]] * torch.tensor([[2.0], [-1.0]]),
    torch.tensor([1.0, 0.0]),
    ["twice", "minus"],
)


def save_npy(path):
    np.save(path, MATRIX.double().numpy())
    np.save(path.with_suffix(".biases.npy"), BIASES.numpy())
    path.with_suffix(".names.txt").write_text("twice\r\nminus\r\n\r\n")


SAVERS = {
    "a.npy": save_npy,
    "b.pt": lambda path: torch.save({"weight": MATRIX, "bias": BIASES, "names": NAMES}, path),
    "c.safetensors": lambda path: save_file(
        {"probe": MATRIX.half(), "biases": BIASES}, path, {"names": json.dumps(NAMES)}
    ),
}


def test_directions_from_every_kind_of_file(twins, tmp_path):
    db, pictures = tmp_path / "index.duckdb", shutil.copytree(twins.parent / "noise", tmp_path / "noise")
    for name, save in SAVERS.items():
        save(tmp_path / name)
    tiny.scan(pictures, db, directions=[tmp_path / name for name in SAVERS])
    assert column(db, "SELECT layer FROM layers ORDER BY ALL") == ["a", "b", "c"]
    tiny.scan(pictures, db)
    sql = (
        "SELECT max_value, max_row, min_value FROM activations WHERE layer || ':' || channel = $unit ORDER BY image_key"
    )
    own = {n: np.array([list(row.values()) for row in rows(db, sql, unit=f"second:{n}")]) for n in (3, 5)}
    for layer in "abc":
        twice, minus = (np.array([list(row.values()) for row in rows(db, sql, unit=f"{layer}:{n}")]) for n in (0, 1))
        assert twice == pytest.approx(own[3] * [2, 1, 2] + [1, 0, 1], abs=1e-5)
        assert minus[:, 0] == pytest.approx(-own[5][:, 2], abs=1e-5)
        assert rows(db, "top_images", unit=f"{layer}:1", pole="min", k=1)[0]["note"] == "minus"
    assert rows(db, "nearest_units", unit="a:0", layer="second")[0]["channel"] == 3
    assert actdb.verify(model=tiny.make(), db=db).problems == []
    assert "2 directions on 7 x 7, of second" in command("info", "--db", db).stdout

    for given, message in (
        (MATRIX.T, "Each direction must be a row"),
        ({"directions": MATRIX, "biases": [1.0]}, "2 directions, one in each row, but 1 biases"),
        (MATRIX / 0, "NaN or infinity"),
        (tmp_path / "a.names.txt", "not a .npy"),
    ):
        with pytest.raises(actdb.UserError, match=message):
            tiny.scan(pictures, db, directions=given)

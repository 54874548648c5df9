import csv
import hashlib
import io
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import column, command, rows, shell

import actdb
from actdb.ingest import downloads
from actdb.ingest.models import identity
from actdb.ingest.models.inception import InceptionV1
from actdb.ingest.models.winograd import Winograd


@pytest.mark.parametrize(("model", "reference"), [("inceptionv1", "graph"), ("inceptionv1-lucent", "lucent")])
def test_values_match_the_reference(shared, weights, tmp_path, model, reference):
    with (shared / "reference" / f"mixed4e_{reference}.csv").open() as file:
        expected = {(row["file_name"], int(row["channel"])): row for row in csv.DictReader(file)}
    photos = sorted({shared / "coco" / "photos" / name for name, _ in expected})
    db = tmp_path / "index.duckdb"
    actdb.ingest_images(photos, model=model, weights=weights, db=db)
    stored = rows(db, "FROM activations")
    assert len(stored) == len(expected) == 6 * 832
    moved = 0
    for row in stored:
        wanted = expected[row["file_name"], row["channel"]]
        for name in ("max_value", "min_value", "mean_value"):
            assert row[name] == pytest.approx(float(wanted[name]), abs=0.02)
        moved += any(row[name] != int(wanted[name]) for name in ("max_row", "max_col", "min_row", "min_col"))
    assert moved <= 2  # Near ties.


@pytest.mark.parametrize(
    ("ranking", "call"),
    [
        ("top", "top_images('4e:831', k := 10)"),
        ("bottom", "top_images('mixed4e:831', k := 10, pole := 'min')"),
        ("top_excluding_cat", "top_non_cat_images('4e:831', k := 10)"),
        (
            "top_excluding_cat_dog_car_truck_bus",
            "top_images('4e:831', 10, excluding := ['cat','dog','car','truck','bus'])",
        ),
    ],
)
def test_rankings_in_the_shell_match_the_reference(shared, coco_index, ranking, call):
    expected = json.loads((shared / "reference" / "unit_831.json").read_text())[ranking]
    found = shell(coco_index, f"FROM {call}")
    assert [row["file_name"] for row in found] == [name for name, _ in expected]
    assert [row["value"] for row in found] == pytest.approx([value for _, value in expected], abs=0.02)
    assert [row["rank"] for row in found] == list(range(1, 11))


def test_a_cell_is_centred_on_the_pixels_that_can_reach_it(weights, small_photos, tmp_path):
    """NaN in one input column spreads to exactly the cells that can see it, whatever the weights."""
    db = tmp_path / "index.duckdb"
    actdb.ingest_images(sorted(small_photos.iterdir())[:1], weights=weights, layers=["3a", "4e", "mixed5b"], db=db)
    model, reached = InceptionV1().eval(), {}
    for name in ("mixed3a", "mixed4e"):
        model.get_submodule(name).register_forward_hook(lambda _, __, y, name=name: reached.update({name: y[0, :, 0]}))

    def reaches(pixel, name, cell):
        x = torch.zeros(1, 3, 32, 800)  # Wide enough for the whole field of a cell of mixed4e.
        x[..., pixel] = torch.nan
        with torch.no_grad():
            model(x)
        return bool(reached[name][:, cell].isnan().any())

    def field_edge(inside, outside, name, cell):
        while abs(inside - outside) > 1:
            middle = (inside + outside) // 2
            inside, outside = (middle, outside) if reaches(middle, name, cell) else (inside, middle)
        return inside

    layers = {layer["layer"]: layer for layer in rows(db, "FROM layers")}
    for name, cell in (("mixed3a", 49), ("mixed4e", 24)):
        centre = (field_edge(399, 0, name, cell) + field_edge(399, 799, name, cell) + 1) / 2
        assert centre == layers[name]["origin_x"] + cell * layers[name]["stride_x"]
    assert (layers["mixed4e"]["origin_y"], layers["mixed4e"]["stride_y"]) == (15.5, 16)
    assert [(layer["channels"], layer["grid_rows"]) for layer in layers.values()] == [(256, 28), (832, 14), (1024, 7)]


def test_a_peaks_pixel_is_its_cell_mapped_back_through_the_crop(coco_index):
    for row in rows(coco_index, "FROM top_images('4e:7', k := NULL) JOIN images USING (image_key)"):
        scale = 224 / min(row["width"], row["height"])
        for size, cell, pixel in (("width", "peak_col", "peak_x"), ("height", "peak_row", "peak_y")):
            resized = max(224, round(row[size] * scale))
            assert row[pixel] == int(((resized - 224) // 2 + 16 * row[cell] + 15.5) * row[size] / resized + 1e-9) or (
                row[pixel] + 1 == pytest.approx(((resized - 224) // 2 + 16 * row[cell] + 15.5) * row[size] / resized)
            )


@pytest.mark.parametrize("size", [(28, 28), (30, 45)])
def test_winograd_equals_a_direct_convolution(size):
    torch.manual_seed(0)
    conv, x = torch.nn.Conv2d(24, 40, 3, padding=1), torch.randn(1, 24, *size)
    assert torch.allclose(Winograd(conv, *size)(x), conv(x), atol=2e-5)


def test_a_preview_is_the_whole_resized_picture_without_metadata(weights, small_photos, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "a camera's maker"
    Image.open(next(small_photos.iterdir())).resize((600, 400)).save(tmp_path / "a.jpg", exif=exif, comment="private")
    actdb.ingest_images([tmp_path / "a.jpg"], weights=weights, db=tmp_path / "index.duckdb")
    (jpeg,) = column(tmp_path / "index.duckdb", "SELECT jpeg FROM _actdb_store.previews")
    assert Image.open(io.BytesIO(jpeg)).size == (336, 224)
    assert b"maker" not in jpeg and b"private" not in jpeg


def test_info_says_that_the_weights_are_not_inception5h_and_that_pictures_are_inside(coco_index, weights):
    info = command("info", "--db", coco_index).stdout
    assert "NOT inception5h" in info and "small copy of 600 pictures" in info
    assert hashlib.sha256(weights.read_bytes()).hexdigest() in info


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pth_never_runs_its_pickled_code(is_zip, small_photos, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"weight": Touch()}, tmp_path / "code.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(actdb.UserError, match="pickled code"):
        actdb.ingest_images(small_photos, weights=tmp_path / "code.pth", db=tmp_path / "index.duckdb")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["code.pth", "photos"]


def test_weights_of_another_network_are_named_as_such(small_photos, tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    with pytest.raises(actdb.UserError, match="does not hold InceptionV1's weights"):
        actdb.ingest_images(small_photos, weights=tmp_path / "other.pth", db=tmp_path / "index.duckdb")


def test_default_weights_are_downloaded_once_and_checked(weights, small_photos, tmp_path, monkeypatch):
    """The test weights, in inception5h's old format, stand in for it on a mirror."""
    served = tmp_path / "mirror" / "inception5h.pth"
    served.parent.mkdir()
    torch.save(load_file(weights), served, _use_new_zipfile_serialization=False)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("ACTDB_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("ACTDB_CACHE", str(tmp_path / "cache"))
    db = tmp_path / "index.duckdb"
    try:
        with pytest.raises(actdb.UserError, match="wrong SHA-256"):
            actdb.ingest_images(small_photos, db=db)
        assert not list((tmp_path / "cache").iterdir())
        sha256 = hashlib.sha256(served.read_bytes()).hexdigest()
        published = downloads.Download(downloads.INCEPTION5H.url, sha256, "--weights")
        monkeypatch.setattr(identity, "INCEPTION5H", published)
        monkeypatch.setattr("actdb.ingest.models.model.INCEPTION5H", published)
        actdb.ingest_images(small_photos, db=db)
    finally:
        server.shutdown()
        server.server_close()
    assert rows(db, "SELECT is_inception5h, images FROM scans") == [{"is_inception5h": True, "images": 12}]
    assert actdb.ingest_images(small_photos, db=db).scanned == 0
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(actdb.UserError, match=r"fetch https://\S+/inception5h.pth yourself and pass it with --weights"):
        actdb.ingest_images(small_photos, db=db)
    assert np.isfinite(column(db, "SELECT max_value FROM activations")).all()

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny
from PIL import Image, ImageDraw
from support import command
from torch import nn

import actdb
from actdb.errors import install_command
from actdb.index.reading import reading
from actdb.render.crops import BEYOND_EDGE, PEAK_COLOUR
from actdb.render.lettering import runs
from actdb.render.sheets import Sheet, SheetOptions

DISCS = {"<b>middle é→猫.png": (700, 400), "top.png": (500, 20)}


@pytest.fixture
def db(tmp_path):
    """A bright red disc in each picture, and a model whose channel 0 is redness."""
    folder = tmp_path / "discs"
    folder.mkdir()
    for name, centre in DISCS.items():
        picture = Image.new("RGB", (1200, 800), (0, 90, 0))
        ImageDraw.Draw(picture).circle(centre, 20, "red")
        for x in range(0, 1200, 4):  # Stripes too fine for a preview.
            picture.paste((0, 0, 255), (x, 440, x + 2, 800))
        picture.save(folder / name)
    model = nn.Sequential(nn.AvgPool2d(5, 1, 2)), actdb.Preprocessing(100, (100, 100))
    tiny.scan(folder, tmp_path / "index.duckdb", model=model, layers=["0"])
    return tmp_path / "index.duckdb"


def tiles(db, question="top_images", params=None, **options):
    with reading(db) as connection:
        sheet = Sheet(connection, question, {"unit": "0:0"} if params is None else params, SheetOptions(**options))
        return {caption.file_name: np.asarray(picture).astype(int) for picture, caption in sheet.page(1).cells}


def red_box(tile):
    ys, xs = np.nonzero((tile[..., 0] > 128) & (tile[..., 1] < 100))
    return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1


def test_crops_are_centred_on_the_peak_and_not_stretched_at_an_edge(db):
    drawn = tiles(db, tile=180)
    for tile in drawn.values():
        left, top, right, bottom = red_box(tile)
        assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((90, 90), abs=2.5)
        assert (right - left, bottom - top) == pytest.approx((20, 20), abs=1.5)
    assert (drawn["top.png"][:75] == BEYOND_EDGE).all()


def test_any_sql_with_an_image_and_a_peak_gives_the_same_crops(db):
    expected = tiles(db)
    for sql, pole in [
        ("SELECT * FROM activations WHERE channel = 0", "max"),
        ("SELECT file_name, max_row, max_col FROM activations WHERE channel = 0", None),
        ("SELECT image_key, peak_x, peak_y FROM top_images('0:0')", None),
    ]:
        assert all((tile == expected[name]).all() for name, tile in tiles(db, sql, {}, pole=pole).items())


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        ("FROM activations", {}, "--pole max or --pole min"),
        ("SELECT max_row, max_col FROM activations", {}, "image_key or file_name"),
        ("SELECT image_key, max_row FROM activations", {}, "the column max_col"),
        ("FROM images", {}, "--whole"),
        ("SELECT 999 AS image_key, 1 AS peak_x, 1 AS peak_y", {}, "no image with image_key 999"),
        ("FROM top_images('0:0')", {"pole": "min"}, "pole=min"),
        ("FROM top_images('0:0', k := 0)", {}, "no rows"),
        ("FROM top_images('0:0'), range(6000)", {}, "10,000 rows"),
        ("FROM top_images('0:0')", {"tile": 5}, "tile must be"),
    ],
)
def test_what_cannot_be_drawn_is_named(db, sql, options, message):
    with pytest.raises(actdb.UserError, match=message):
        actdb.open(db).sheet(sql, **options)


def test_large_tiles_use_the_original_only_while_it_is_unchanged(db, tmp_path, capsys):
    name = next(iter(DISCS))

    def stripes():
        return tiles(db, tile=360)[name][300, 100:260, 2].std()

    assert stripes() > 60
    Image.new("RGB", (1200, 800), "white").save(tmp_path / "discs" / name)
    assert stripes() < 30 and "gone or changed" in capsys.readouterr().err
    assert red_box(tiles(db, tile=360)[name])[0] > 150


def test_the_whole_photograph_has_its_peak_marked(db):
    tile = tiles(db, whole=True, tile=300)[next(iter(DISCS))]
    ys, xs = np.nonzero((tile == PEAK_COLOUR).all(2))
    assert (xs.mean(), ys.mean()) == pytest.approx((700 / 4, 50 + 400 / 4), abs=2)


def test_outlines_of_nothing_are_explained(db, coco_index, capsys):
    tiles(db, outline=True)
    assert "nothing to outline" in capsys.readouterr().err
    tiles(coco_index, params={"unit": "4e:831", "k": 3}, outline=True)
    assert not capsys.readouterr().err


def test_a_pole_that_holds_nothing_but_a_floor_is_not_drawn(tmp_path):
    db = tmp_path / "index.duckdb"
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(4)), db, layers=["relu@1", "first"])
    with pytest.raises(actdb.UserError, match="sinks to a floor"):
        actdb.open(db).sheet("top_images", {"unit": "relu@1:0", "pole": "min"})
    for unit, is_flat in (("relu@1:0", True), ("first:0", False)):
        assert ("no peak at this pole" in actdb.report(unit, tmp_path / "report.html", db=db).read_text()) == is_flat


def test_the_warning_about_sharing_counts_every_picture_in_the_file(db, tmp_path, capsys):
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(3)), db, previews=False)
    assert "contains a small copy of 2 pictures" in capsys.readouterr().err


def test_many_rows_are_paged_and_html_keeps_text_as_text(db, tmp_path):
    sql = "FROM top_images('0:0'), range(5)"
    command("sheet", sql, "--per-page", "4", "-o", tmp_path / "s.jpg", "--db", db)
    assert [Image.open(tmp_path / name).format for name in ("s.jpg", "s-2.jpg", "s-3.jpg")] == ["JPEG"] * 3
    command("sheet", sql, "--per-page", "4", "--title", "<script>", "-o", tmp_path / "s.html", "--db", db)
    page = (tmp_path / "s.html").read_text()
    assert page.count('src="data:image/jpeg') == page.count("src=") == 10
    assert "<script>" not in page and "&lt;b&gt;middle é→猫.png" in page


def test_captions_have_their_letters():
    assert "".join(text for text, _ in runs("é ж → 猫 한 ñ", 12)) == "é ж → 猫 한 ñ"
    assert runs("\U00013000", 12)[0][0] == r"\U00013000"


def test_a_sheet_says_when_the_weights_are_not_inception5h(coco_index):
    with reading(coco_index) as connection:
        sheet = Sheet(connection, "top_non_cat_images", {"unit": "4e:831"}, SheetOptions())
        assert "not inception5h" in sheet.subtitle
        assert sheet.page(1).cells[0][1].value == "355.0" and sheet.page(1).cells[0][1].labels == "dog, umbrella"


def test_a_copy_of_the_file_answers_and_draws_with_no_pictures_and_no_model_libraries(db, tmp_path):
    copy = shutil.copy(db, tmp_path / "copy.duckdb")
    shutil.rmtree(tmp_path / "discs")
    absent = ["torch", "onnxruntime", "timm", "transformers", "pycocotools", "requests", "yaml", "ijson", "pandas"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from actdb.cli import main; main()"

    def base_install(*arguments):
        return subprocess.run([sys.executable, "-c", script, *arguments, "--db", copy], capture_output=True, text=True)

    assert "top.png" in base_install("query", "top_images", "unit=0:0").stdout
    assert base_install("sheet", "top_images", "unit=0:0", "-o", tmp_path / "s.png").returncode == 0
    assert (np.asarray(Image.open(tmp_path / "s.png")) == BEYOND_EDGE).all(2).any()
    assert re.search(r"Run: pip install .*\[ingest\]", base_install("ingest", "images", tmp_path).stderr)


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        ({"url": "https://x.test/a.git", "vcs_info": {"vcs": "git", "commit_id": "c0"}}, "git+https://x.test/a.git@c0"),
        ({"url": "file:///a/actdb-1.whl", "archive_info": {}}, "file:///a/actdb-1.whl"),
        ({"url": "file:///my%20code", "dir_info": {"editable": True}}, None),
    ],
)
def test_a_missing_extra_comes_from_where_actdb_did(origin, wanted, tmp_path, monkeypatch):
    record = tmp_path / "actdb-1.dist-info" / "direct_url.json"
    record.parent.mkdir()
    record.write_text(json.dumps(origin))
    record.with_name("METADATA").write_text("Name: actdb\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    arguments = f"'actdb[serve] @ {wanted}'" if wanted else "-e '/my code[serve]'"
    assert install_command("serve") == f"pip install {arguments}"

"""What the explorer's pages say, and the saved queries that were written for them."""

# ruff: noqa: F811

import html
import io
import json
import re
import shutil
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pyarrow.parquet
import pytest
from explorer_support import explored, serving, site, write_labels  # noqa: F401
from PIL import Image
from support import shell

import actdb
from actdb.errors import UserError
from actdb.explorer.wording import number
from actdb.index.lock import exclusive
from actdb.index.shown_sql import as_sql
from actdb.index.writing import writing


def rows(db, query, **params):
    return actdb.open(db).query(query, params).to_pylist()


def cards(reply):
    return [int(channel) for channel in re.findall(r'class="name"><b><i>[^<]*</i>(\d+)', reply.text)]


def channels(found):
    return [row["channel"] for row in found]


@pytest.mark.parametrize("pole", ["max", "min"])
def test_unit_crops_are_each_units_top_images(explored, pole):
    units = ["4e:831", "mixed4d:7", "4e:7"]
    wanted = [row for unit in units for row in rows(explored, "top_images", unit=unit, k=3, pole=pole)]
    found = rows(explored, "unit_crops", units=[*units, "mixed4e:831"], k=3, pole=pole)
    assert [{name: row[name] for name in wanted[0]} for row in found] == wanted


@pytest.mark.parametrize(
    ("params", "cause"), [({"units": "4e:1,4e:999"}, "Unknown channel"), ({"units": "4e:1", "k": 0}, "k must")]
)
def test_unit_crops_names_a_mistake(explored, params, cause):
    with pytest.raises(UserError, match=cause):
        rows(explored, "unit_crops", **params)


def test_phrase_tokens_prefers_the_spaced_spelling_in_the_case_typed(explored):
    def spellings(phrase):
        return [(row["first"], row["second"]) for row in rows(explored, "phrase_tokens", phrase=phrase)]

    assert spellings("ab Cd")[0] == (" ab", " Cd")
    assert ("ab", " Cd") in spellings("ab Cd")
    assert spellings("␣ab ␣Cd")[0] == (" ab", " Cd")
    assert spellings("ab")[0] == (" ab", None)
    assert spellings("XY zz")[0] == (" xy", " zz")
    assert spellings("ab cd ef") == []


def test_the_sql_of_every_panel_runs_in_the_shell(site, explored):
    pages = [
        site.get("/"),
        site.get("/layer", prefers="cat", sort="mixed", show="live", least=0.6),
        site.get(
            "/unit", unit="4e:245", excluding="dog", peak_on="cat", groups="cat,car/bus", pole="min", sign="negative"
        ),
        site.get("/image", key=5, unit="4e:245"),
        site.get("/bigrams", search="a'", min_margin=3.5, min_contribution=0),
        site.get("/bigrams", phrase="ab cd"),
        site.get("/bigrams", list="names", search="a'"),
    ]
    statements = []
    for page in pages:
        panels = re.findall(r'<section id="[\w-]+" class="panel.*?</section>', page.body.decode(), re.DOTALL)
        found = [re.findall(r"<pre><code>(.*?)</code>", panel, re.DOTALL) for panel in panels]
        assert found and all(found)
        statements += [html.unescape(sql) for panel in found for sql in panel]
    assert shell(
        explored, "".join(f"CREATE OR REPLACE TEMP TABLE t AS {sql}" for sql in set(statements)) + "SELECT 1 AS ran"
    )


def test_pasted_sql_holds_no_control_code(explored):
    text = "a'\x1b[2J\n.shell b"
    assert as_sql(text).isprintable()
    assert shell(explored, f"SELECT {as_sql([text])}[1] AS text") == [{"text": text}]


def test_a_layer_is_sorted_filtered_and_paged(site, explored):
    described = rows(explored, "describe_units", layer="4e")
    assert cards(site.get("/layer", layer="4e", page=18)) == list(range(816, 832))
    assert cards(site.get("/layer", layer="4e", prefers="cat")) == channels(
        rows(explored, "category_units", layer="4e", category="cat", k=48, min_images=1)
    )
    mixed = rows(
        explored, "mixed_units", layer="4e", first_group="cat", second_group="person", k=48, pole="min", min_images=1
    )
    assert cards(site.get("/layer", layer="4e", prefers="cat", also="person", pole="min")) == channels(mixed)
    assert cards(site.get("/layer", layer="4e", show="dead")) == channels(row for row in described if row["is_dead"])
    assert "rests on only 9 images" in site.get("/layer", prefers="cat").text
    assert cards(site.get("/layer", layer="4e", show="noted")) == [7]
    selective = channels(row for row in described if row["selectivity"] >= 0.8)
    assert cards(site.get("/layer", layer="4e", least=0.8)) == selective[:48] != []


@pytest.mark.parametrize(
    ("text", "path", "arguments"),
    [
        (" 4E:55 ", "/unit", {"unit": "4E:55"}),
        ("4d", "/layer", {"layer": "mixed4d"}),
        ("ab cd", "/bigrams", {"phrase": "ab cd"}),
        ("http://localhost:9/sql?sql=FROM+scans", "/sql", {"sql": "FROM scans"}),
    ],
)
def test_the_box_goes_straight_to_what_was_named(site, text, path, arguments):
    address = urlsplit(site.get("/find", q=text).headers["Location"])
    assert address.path == path
    assert arguments.items() <= dict(parse_qsl(address.query)).items()


def test_the_box_offers_choices_or_the_nearest(site):
    assert len(re.findall(r"prefers=cat\b", site.get("/find", q="Cat").text)) == 2
    assert "mixed4e:7" in site.get("/find", q="ALERT(2)").text
    assert "nearest categories are person" in site.get("/find", q="persson").text


@pytest.mark.parametrize(
    ("path", "arguments", "status", "cause"),
    [
        ("/unit", {"unit": "4e:9999"}, 400, "channels 0 to 831"),
        ("/unit", {"unit": "4e:1\x00"}, 400, "is not a unit"),
        ("/unit", {"unit": "4e:1", "k": "many"}, 400, "k must be a whole number"),
        ("/unit", {"unit": "4e:1", "excluding": "cats"}, 200, "Unknown category 'cats'. Nearest: cat"),
        ("/layer", {"layer": "4x"}, 400, "Nearest: mixed4"),
        ("/layer", {"scan": "other"}, 400, "Nearest: inceptionv1-photos"),
        ("/layer", {"least": "nan"}, 200, "No unit passes"),
        ("/layer", {"page": 99}, 200, "no more units"),
        ("/image", {"key": 10**30}, 400, "no image"),
        ("/bigrams", {"phrase": "ab cd ef"}, 200, "cannot be spelled"),
        ("/bigrams", {"first": " nonsense", "second": " ab"}, 200, "is not one token"),
        ("/sql", {"sql": "SELECT -1 AS image_key, 1 AS peak_x, 1 AS peak_y"}, 200, "no image with image_key -1"),
        ("/sql", {"sql": "SELECT now(), 'infinity'::DATE, 'x'::BLOB, uuid(), {a: [NULL]}"}, 200, "1 row"),
        ("/sql", {"sql": "PIVOT labels ON supercategory USING count(*) GROUP BY category"}, 200, "animal"),
    ],
    ids=str,
)
def test_odd_input_is_explained(site, path, arguments, status, cause):
    reply = site.get(path, **arguments)
    assert reply.status == status
    assert cause in reply.text


def test_downloads(site, explored):
    sql = "FROM top_images('4e:3', k := 5)"
    wanted = rows(explored, sql)
    assert (
        pyarrow.parquet.read_table(io.BytesIO(site.get("/download", sql=sql, format="parquet").body)).to_pylist()
        == wanted
    )
    as_json = json.loads(site.get("/download", sql=sql, format="json").body)
    assert [row["file_name"] for row in as_json] == [row["file_name"] for row in wanted]
    sheet = Image.open(io.BytesIO(site.get("/download", sql=sql, format="png").body))
    assert sheet.tobytes() == actdb.open(explored).sheet(sql).tobytes()
    assert site.get("/download", sql="SELECT '=1+1' AS cell").body == b"cell\n'=1+1\n"


def test_an_empty_index_and_a_bare_one_say_what_to_add(small_photos, weights, tmp_path):
    db = tmp_path / "bare.duckdb"
    with exclusive(db), writing(db, create=True):
        pass
    with serving(db) as running:
        for path, advice in [("/", "images"), ("/layer", "images"), ("/unit", "images"), ("/bigrams", "bigrams")]:
            assert f"actdb ingest {advice}" in running.get(path).text
        assert running.get("/sql").status == running.get("/find", q="cat").status == 200

        actdb.ingest_images(small_photos, weights=weights, previews=False, db=db)
        page = running.get("/unit", unit="4e:1").text
        assert "actdb ingest labels" in page
        assert "actdb ingest weights" in page
        assert "No label source checked" in running.get("/image", key=rows(db, "FROM images")[0]["image_key"]).text

        actdb.ingest_labels(write_labels(tmp_path / "one.csv", [(min(small_photos.iterdir()).name, "cat")]), db=db)
        assert "Only 1 of this dataset’s 12 images" in running.get("/unit", unit="4e:1").text
        shutil.rmtree(small_photos)
        assert "If the folder moved" in running.get("/unit", unit="4e:1").text


@pytest.mark.parametrize("pole", ["max", "min"])
def test_a_quantile_row_is_labelled_with_its_quantile_however_few_the_images(site, explored, pole):
    values = [row["value"] for row in rows(explored, "top_images", unit="4e:245", containing=["cat"], pole=pole)]
    page = site.get("/unit", unit="4e:245", containing="cat", pole=pole).text
    shown = dict(re.findall(r"<p><b>(\d+)th</b><span>(.*?)</span>", page))
    assert len(shown) == 5
    for percentile, text in shown.items():
        assert text == number(np.percentile(values, int(percentile) if pole == "max" else 100 - int(percentile)))


def test_the_selectivity_filter_is_of_the_pole_shown(site, explored):
    wanted = rows(explored, "FROM describe_units('4e') WHERE min_selectivity >= 0.8 LIMIT 48")
    assert wanted and cards(site.get("/layer", layer="4e", pole="min", least=0.8)) == channels(wanted)


def test_a_branchs_unit_is_its_blocks(site):
    assert "mixed4e:831" in site.get("/unit", unit="4e.pool_reduce:127").text
    assert site.get("/image", key=5, unit="4e.pool_reduce:127").status == 200
    assert "mixed3a:65" in site.get("/unit", unit="3a.3x3:1").text

"""Text in sheets, reports and the explorer, where it must stay text."""

import re
import shutil
import subprocess
import sys

import bigram_support
import numpy as np
import pytest
from explorer_support import MARKUP, serving
from PIL import Image
from support import rows
from text_support import documents

import actdb
from actdb.index.reading import reading
from actdb.render.excerpts import read_excerpts
from actdb.render.shades import shade

HOSTILE = f"</i></bdi><script>alert(1)</script>{MARKUP}\u202e\x1b[31m\r\n\t猫😀"


@pytest.fixture(scope="module")
def hostile(text_index, tiny_lm, tmp_path_factory):
    db = shutil.copyfile(text_index, tmp_path_factory.mktemp("pages") / "index.duckdb")
    added = [{"id": MARKUP, "text": HOSTILE, "genre": MARKUP}]
    actdb.ingest_text(documents() + added, model=tiny_lm, layers="mlp0", label_columns="genre", db=db)
    bigram_support.ingest(tiny_lm, db, vocab=600)
    return db


def test_pieces_are_whole_characters_and_the_peak_is_the_stored_one(hostile):
    found = rows(hostile, "top_passages", unit="resid1:3", k=None, pole="min")
    with reading(hostile) as connection:
        excerpts = read_excerpts(connection, found)
        by_character = read_excerpts(connection, [{n: row[n] for n in ("passage_key", "peak_start")} for row in found])
    for row, excerpt, other in zip(found, excerpts, by_character, strict=True):
        peak = excerpt.pieces[excerpt.peak]
        assert (peak.value, other.peak) == (row["value"], excerpt.peak) and peak.text.isprintable()
        if row["document"] != MARKUP:
            assert "".join(piece.text for piece in excerpt.pieces) == row["text"].replace("\n", "↵")
    assert max(abs(piece.share) for excerpt in excerpts for piece in excerpt.pieces) == 1


def test_a_copy_draws_a_filtered_sheet_with_no_model_library_and_peaks_line_up(hostile, tmp_path):
    db = shutil.copyfile(hostile, tmp_path / "copy.duckdb")
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'tokenizers', 'onnxruntime']))"
    arguments = [
        "sheet",
        "top_passages",
        "unit=resid1:3",
        "k=6",
        "excluding=news",
        "--db",
        db,
        "-o",
        tmp_path / "a.png",
    ]
    subprocess.run([sys.executable, "-c", f"{blocked}; from actdb.cli import main; main()", *arguments], check=True)
    pixels = np.asarray(Image.open(tmp_path / "a.png"))[100:]
    assert any((pixels == shade(end)).all(2).any() for end in (1, -1))
    outlines = (pixels == (20, 20, 24)).all(2).sum(0)
    assert outlines.max() >= 6 * 20, "every line's peak has its left edge in one column"


def test_the_report_is_of_passages(hostile, tmp_path):
    page = actdb.report("mlp1:5", tmp_path / "report.html", db=hostile).read_text()
    words = re.sub(r"<style>.*?</style>|<pre.*?</pre>|<[^>]*>", "", page, flags=re.DOTALL)
    assert "Tokens it promotes" in words and page.count('class="excerpt-row"') > 80
    assert not re.findall(r".{20}(?:image|picture|Inception|crop).{20}", words) and "<script>" not in page


def test_from_a_layer_to_a_unit_and_a_passage_in_a_browser(browser, hostile):
    troubles = []
    with serving(hostile) as site, browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(site.link)
        page.click("#scans .chip:has-text('mlp1')")
        page.click(".card:has-text('mlp1:5') >> nth=0")
        page.wait_for_selector("#tokens td")
        [top] = rows(hostile, "top_passages", unit="mlp1:5", k=1)
        assert page.locator("#highest mark").first.text_content() == top["token"].replace("\n", "↵")
        assert len({round(mark.bounding_box()["x"]) for mark in page.locator("#highest mark").all()}) == 1
        page.click("#highest .excerpt-row >> nth=0")
        page.wait_for_selector("#text mark")
        assert page.text_content("h1") == top["document"]

        page.fill("#quick-find", "<img src")
        page.keyboard.press("Enter")
        page.click("#documents h3 a")
        page.wait_for_selector("#text")
        assert page.text_content("#text .excerpt").startswith("</i></bdi><script>")
        page.set_viewport_size({"width": 380, "height": 800})
        key = top["passage_key"]
        for path, arguments in (("/unit", {"unit": "mlp1:5"}), ("/layer", {}), ("/passage", {"key": key})):
            page.goto(site.url(path, **arguments))
            page.wait_for_selector(".excerpt")
            assert page.evaluate("document.documentElement.scrollWidth") <= 380

        assert "/unit?unit=mlp0:5" in site.get("/bigrams", first=" ab", second=" cd").text
        drawn = site.get("/sql", sql="FROM top_passages('mlp1:5', k := 3)").text
        assert drawn.count('class="excerpt-row"') == 3
        assert site.get("/download", sql="FROM top_passages('mlp1:5')", format="png").body.startswith(b"\x89PNG")
    assert troubles == []

"""The study against a mirror on loopback, and its report. The mirror holds the test weights, never inception5h."""

import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiny
import torch
from circuits_support import INPUTS, LUCENT, READERS, SHAPE_MEANS, cats_and_cars
from safetensors.torch import load_file
from support import column, command, rows, run_shell

import actdb
from actdb import UserError
from actdb.files import fingerprint
from actdb.index.reading import reading
from actdb.studies import cars_and_animals as study
from actdb.studies.published import CARS_AND_ANIMALS, Figure, activation
from actdb.studies.report import report_page

WEIGHTS, PHOTOS, LABELS = "inception5h.pth", "val2017.zip", "annotations_trainval2017.zip"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.asked.append(name)
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if name in self.server.breaking else body)

    def log_message(self, *arguments):
        pass


def zipped(folder, files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in files:
            archive.write(path, f"{folder}/{path.name}")
    return file.getvalue()


@pytest.fixture(scope="module")
def mirror(shared, weights, tmp_path_factory):
    """In this process, the study expects the hashes of what is served. What counts as inception5h is left alone."""
    folder, legacy = tmp_path_factory.mktemp("mirror"), io.BytesIO()
    labels = cats_and_cars(shared, folder / "photos")
    torch.save(load_file(weights), legacy, _use_new_zipfile_serialization=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server, pytest.MonkeyPatch.context() as patch:
        server.asked, server.breaking, server.folder = [], set(), folder
        server.files = {
            WEIGHTS: legacy.getvalue(),
            PHOTOS: zipped("val2017", (folder / "photos").iterdir()),
            LABELS: zipped("annotations", [labels]),
        }
        for name in ("INCEPTION5H", "VAL2017", "ANNOTATIONS"):
            real = getattr(study, name)
            patch.setattr(study, name, replace(real, sha256=sha256(server.files[real.file_name]).hexdigest()))
        patch.setenv("ACTDB_MIRROR", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("ACTDB_CACHE", str(folder / "cache"))
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def studied(mirror):
    """The index of a study whose first try lost its connection half way through the photographs."""
    db, page = mirror.folder / "study.duckdb", mirror.folder / "study.html"
    mirror.asked.clear()
    mirror.breaking = {PHOTOS}
    with pytest.raises(UserError, match=r"val2017.zip: the connection failed or broke.\n.*--photos"):
        actdb.study(page, unit="4e:245", db=db)
    assert not page.exists() and not db.exists() and not (mirror.folder / "cache" / PHOTOS).exists()
    mirror.breaking = set()
    actdb.study(page, unit="4e:245", db=db)
    assert mirror.asked == [WEIGHTS, LABELS, *[PHOTOS] * (len(mirror.asked) - 2)]
    return db


def words(page):
    """A page's text, with a bar between the cells of a table."""
    body = re.sub(r"</td>", "|", page.partition("<body>")[2])
    return re.sub(r"\|[\s|]*", "|", " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split()))


def test_the_study_reports_every_table_and_says_why_it_cannot_compare(studied):
    text = words(studied.with_suffix(".html").read_text())
    summary = rows(studied, "unit_summary", unit="4e:245")[0]
    for expected in (
        f"{LUCENT} on 18 images of val2017",
        "The weights are not inception5h",
        f"99th percentile{summary['p99_max']:,.{int(summary['p99_max'] < 1000)}f}",
        "all checked|33.3%|",
        "1 of 528|mixed4d:474|+0.209|",
        "1 of 256|mixed5a:236|+0.115|",
        "square|16|155.6|",
        "Do cat and car/truck/bus come in through the same channels?",
        "the unit is mixed4e:245, not mixed4e:55; the weights are not inception5h; the 18 images are not the 5,000",
    ):
        assert expected in text
    assert "✓" not in text and "actdb ingest" not in text
    assert not list(studied.parent.glob("cache/**/*.jpg"))


def test_the_sql_shown_runs_in_the_stock_shell(studied):
    shown = re.findall(r'<pre class="sql"><code>(.*?)</code>', studied.with_suffix(".html").read_text(), re.DOTALL)
    done = run_shell(studied, html.unescape("\n".join(shown)))
    assert len(shown) > 20 and (done.returncode, done.stderr) == (0, "")


def test_running_it_again_fetches_and_ingests_nothing(studied, mirror, tmp_path):
    asked, written = len(mirror.asked), studied.stat().st_mtime_ns
    page = actdb.study(tmp_path / "again.html", unit="4e:245", db=studied)
    assert (len(mirror.asked), studied.stat().st_mtime_ns) == (asked, written)
    assert page.read_text() == studied.with_suffix(".html").read_text()


@pytest.mark.parametrize("wrong", [WEIGHTS, LABELS, PHOTOS])
def test_the_command_refuses_files_that_are_not_the_published_ones(mirror, weights, tmp_path, wrong):
    given = {WEIGHTS: ["--weights", weights], LABELS: ["--labels", mirror.folder / "instances_val2017.json"]}
    options = [part for name, option in given.items() if name != wrong for part in option]
    environment = os.environ | {"ACTDB_CACHE": str(tmp_path / "cache")}
    done = command("study", *options, expect=1, cwd=tmp_path, env=environment)
    assert f"{wrong}: what came has the wrong SHA-256" in done.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "4e:832"}, "no unit '4e:832'"),
        ({"unit": "55"}, "LAYER:CHANNEL"),
        ({"output": "study.pdf"}, "is an .html file"),
        ({"labels": "nowhere.json"}, "no labels at"),
        ({"photos": "nowhere"}, "no folder, zip or list"),
    ],
)
def test_a_mistake_shows_before_any_download(mirror, weights, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACTDB_CACHE", str(tmp_path / "cache"))
    asked = len(mirror.asked)
    with pytest.raises(UserError, match=message):
        actdb.study(weights=weights, **options)
    assert len(mirror.asked) == asked


def test_the_published_figures_are_copied_rightly(shared):
    printed, ours = json.loads((shared / "reference" / "published_4e55.json").read_bytes()), CARS_AND_ANIMALS
    assert (ours.unit, ours.model, ours.is_inception5h) == (printed["unit"], printed["model"], True)
    assert list(ours.summary.values()) == [*printed["spatial_max"].values(), printed["spatial_min"]["bottom"]]
    assert ours.label_shares == {int(k): tuple(row.values()) for k, row in printed["label_shares"].items()}
    assert ours.best_of_the_rest == printed["best_excluding_cat_dog_car_truck_bus"]
    assert ours.labels_of_the_rest == printed["labels_in_top_60_of_those"]
    inputs, readers = (
        [(channel, rank, weight) for rank, (channel, weight) in enumerate(printed[name], 1)]
        for name in ("inputs_from_mixed4d", "readers_in_mixed5a_1x1")
    )
    assert ours.inputs == [*inputs, (201, printed["input_201"]["rank"], printed["input_201"]["weight"])]
    assert ours.readers == readers
    assert ours.shapes == {name: tuple(means) for name, means in printed["shapes_mean_max_and_mean_min"].items()}
    images = json.loads((shared / "coco" / "instances_boxes.json").read_bytes())["images"]
    assert ours.file_names == fingerprint(sorted(image["file_name"] for image in images))


def compared(db, photos, **figures):
    """The report's comparison with a made-up publication about the test weights on these photographs."""
    names = fingerprint(sorted(path.name for path in photos.iterdir()))
    published = replace(CARS_AND_ANIMALS, **{"is_inception5h": False, "file_names": names} | figures)
    with reading(db) as connection:
        page, remarks = report_page(connection, figures["unit"], None, [], published)
    return page, remarks[-1]


def test_figures_known_for_the_test_weights_agree_and_the_studys_do_not(studied, mirror):
    shapes = {name: (round(high), round(low)) for name, (high, low) in SHAPE_MEANS.items() if name != "O"}
    known = {"unit": "mixed4e:245", "inputs": INPUTS, "readers": READERS, "shapes": shapes}
    page, tally = compared(studied, mirror.folder / "photos", **known)
    from_known = words(page).partition("channel 474, weight")[2]
    assert (from_known.count("✓ same"), from_known.count("✗"), from_known.count("≈")) == (24, 0, 0)
    assert re.search(r"top\|1719\|[\d.]+\|✗ different", words(page)) and "different" in tally
    for other in ({"model": "inceptionv1"}, {"is_inception5h": True}, {"file_names": CARS_AND_ANIMALS.file_names}):
        page, why = compared(studied, mirror.folder / "photos", **known | other)
        assert why.startswith("This cannot be compared") and "✓" not in page


def test_label_figures_agree_with_tensorflows(coco_index, shared):
    known = json.loads((shared / "reference" / "unit_831.json").read_bytes())
    page, tally = compared(
        coco_index,
        shared / "coco" / "photos",
        unit=known["unit"],
        model=known["model"],
        summary={"top": known["top"][0][1], "bottom": known["bottom"][0][1]},
        label_shares={int(k): tuple(row.values()) for k, row in known["label_shares"].items()},
        best_of_the_rest=known["top_excluding_cat_dog_car_truck_bus"][0][1],
        labels_of_the_rest={},
    )
    assert tally == "Of the 59 published figures: 15 same, 44 not measured."
    assert "top 20|95.0%|5.0%|10.0%|0.0%|" in words(page)


def test_agreement_has_limits():
    values = [766.4, 770, 775, None]
    assert [activation("", 766, ours).verdict for ours in values] == ["same", "close", "different", "not measured"]
    assert [Figure("", 0.27, ours, 2, 1 / 200).verdict for ours in (0.265, 0.28, 0.285)] == [
        "same",
        "close",
        "different",
    ]
    assert [Figure("", 15, ours).verdict for ours in (15, 16)] == ["same", "different"]


def test_a_report_needs_no_torch_and_says_what_is_lacking(tmp_path):
    db, page = tmp_path / "tiny.duckdb", tmp_path / "report.html"
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(8)), db)
    unit = f"{column(db, 'SELECT layer FROM layers')[0]}:1"
    shutil.rmtree(tmp_path / "noise")
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnxruntime', 'requests', 'pycocotools']))"
    arguments = ["-c", f"{blocked}; from actdb.cli import main; main()", "report", unit, "-o", page, "--db", db]
    subprocess.run([sys.executable, *arguments], check=True)
    text = words(page.read_text())
    assert all(need in text for need in ("actdb ingest labels", "actdb ingest shapes", "actdb ingest attributions"))
    assert "InceptionV1" not in text
    assert page.read_text().count("data:image/jpeg") >= 16


def test_a_report_takes_any_labels_as_text(tmp_path):
    db, folder = tmp_path / "tiny.duckdb", tiny.noise_folder(tmp_path / "noise", range(8))
    odd = "<script>it's AC/DC"
    lines = [f"{path.name},{odd if n % 2 else 'plain'}" for n, path in enumerate(sorted(folder.iterdir()))]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *lines]))
    tiny.scan(folder, db, labels=tmp_path / "labels.csv")
    unit = f"{column(db, 'SELECT layer FROM layers')[0]}:1"
    assert "this unit prefers" in actdb.report(unit, tmp_path / "a.html", db=db).read_text()
    page = actdb.report(unit, tmp_path / "b.html", groups=odd, db=db).read_text()
    assert "<script" not in page and f"hold none of: {odd}." in words(page) and "all checked|50.0%|50.0%" in words(page)
    with pytest.raises(UserError, match="Nearest: plain"):
        actdb.report(unit, tmp_path / "b.html", groups=["plane"], db=db)
    assert (tmp_path / "b.html").read_text() == page


def test_a_report_says_when_only_some_images_are_labelled(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\n000.png,cat\n001.png,dog\n")
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(5)), tmp_path / "i.duckdb", labels=tmp_path / "labels.csv")
    page = actdb.report("second:1", tmp_path / "report.html", db=tmp_path / "i.duckdb")
    assert "Only 2 of the 5 images are labelled" in words(page.read_text())


def test_the_report_stands_alone_and_fits_a_phone(browser, studied):
    with browser.new_page(viewport={"width": 380, "height": 800}) as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address := studied.with_suffix(".html").as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [address]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 60 and min(widths) > 0

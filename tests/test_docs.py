"""The manual: its references are current, its links lead somewhere, and its examples and the demo run."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from explorer_support import serving
from PIL import Image
from support import BIN, command, rows, shell, shell_error
from text_support import write_jsonl

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLE = re.compile(r"^```(sh|sql|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)  # `text` and `py` blocks are not run.
WITH_EXAMPLES = [name for name, path in PAGES.items() if EXAMPLE.search(path.read_text())]
STARTS_EMPTY = ("README.md", "cars-and-animals.md", "labels.md", "models-and-pictures.md", "text.md")
NEEDS_BIGRAMS = ("cookbook.md", "known-bigrams.md")

# Examples run as written, but for the downloads that tests cannot have and the size of the bigram runs.
STAND_INS = """actdb() {
    case "$*" in
        *timm/*) ;;
        "ingest images"*) set -- "$@" --weights "$WEIGHTS" ;;
        study*) set -- "$@" --weights "$WEIGHTS" --photos val2017 --labels instances_val2017.json ;;
        "ingest bigrams") set -- "$@" --vocab 20000 --run study ;;
        "ingest bigrams"*) set -- "$@" --vocab 1000 ;;
    esac
    command actdb "$@"
}
"""


def test_the_reference_pages_are_current_and_every_command_is_described():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    for name, text in generate["pages"]().items():
        assert PAGES[name].read_text() == text, "run `make docs`"
    assert all(found.help for _, found in generate["all_commands"]())


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], page.name
    assert set(re.findall(r"docs/([\w-]+\.md)", PAGES["README.md"].read_text())) == set(PAGES) - {"README.md"}


@pytest.fixture(scope="module")
def demo(gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, command("demo", "--folder", folder).stdout


def run_script(script, folder, **variables):
    environment = os.environ | variables | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-exc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_demo_finds_a_cat_unit_and_names_and_its_advice_works(demo, tmp_path):
    folder, said = demo
    db, [unit] = folder / "demo.duckdb", set(re.findall(r"layer4:\d+", said))
    assert all(row["categories"] == ["cat"] for row in rows(db, "top_images", unit=unit, k=16))
    assert " Hong Kong" in [row["text"] for row in rows(db, "known_bigrams")]
    sheets, advice = said.removeprefix("\nLook at:").split("Then try:")
    assert [Image.open(path).format for path in sheets.split()] == ["PNG"] * 5
    [neuron] = set(re.findall(r"mlp3:\d+", said))
    assert all(row["categories"] == ["code"] for row in rows(db, "top_passages", unit=neuron, k=12))
    run_script(advice.partition("actdb serve")[0], tmp_path)


def test_the_demo_knows_names_that_the_circuit_misses(demo):
    listed = {row["text"]: row for row in shell(demo[0] / "demo.duckdb", "FROM known_names()")}
    right = {" Barack Obama": -0.04, " New York": -0.69, " Albert Einstein": -0.61, " John Lennon": -2.76}
    assert {text: listed[text]["logprob"] for text in right} == pytest.approx(right, abs=0.01)
    assert (listed[" Barack Obama"]["found_by_circuit"], listed[" Hong Kong"]["found_by_circuit"]) == (False, True)
    assert listed[" Salt Lake"]["name"] == " Salt Lake City"
    assert listed[" Cambridge Analy"]["name"] == " Cambridge Analytica"
    assert not {" Angeles Times", " John Smith", " Serge Bryant"} & set(listed)
    assert rows(demo[0] / "demo.duckdb", "bigram_completions", first="Barack")[0]["text"] == " Barack Obama"


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        (["taylor swift"], "␣Taylor ␣Swift"),
        (["New", "York"], "␣New ␣York"),
        (["  BARACK \u00a0 obama "], "␣Barack ␣Obama"),
        (["poke\u0301mon  go"], "␣Pokémon ␣Go"),
        (["pokemon go"], "␣Pokemon ␣Go"),
        (["Federal Bureau of Investigation"], "␣Federal ␣Bureau"),
        (["Carl-Sagan"], "␣Carl ␣Sagan"),
        (["salt lake city"], "␣Salt ␣Lake"),
    ],
)
def test_a_name_is_read_as_the_model_spells_it_and_says_so(typed, tokens, demo):
    [row] = rows(demo[0] / "demo.duckdb", "explain_bigram", **dict(zip(["first", "second"], typed, strict=False)))
    assert (row["tokens"], row["model_verdict"]) == (tokens, "expected")
    assert "not as typed" in row["spelling"]


def test_tokens_are_taken_as_given_and_the_page_gives_both_verdicts(demo):
    db = demo[0] / "demo.duckdb"
    [row] = rows(db, "explain_bigram", first=" Taylor", second=" swift")
    assert (row["text"], row["spelling"]) == (" Taylor swift", "The model prefers ' Taylor' + ' Swift'.")
    [row] = rows(db, "explain_bigram", first="Barack Obama")
    assert (row["circuit_verdict"], row["spelling"]) == ("fails margin and contribution", None)
    assert "is the one token ' Newton'" in shell_error(db, "FROM explain_bigram('Newton')")
    assert "may still know it" in shell_error(db, "FROM explain_bigram('noam chomsky')")
    assert rows(db, "explain_bigram", first="New", second="York", exact=True)[0]["text"] == "NewYork"
    with serving(db) as site:
        page = site.get("/bigrams", phrase="barack obama").text
        assert all(words in page for words in ("The model expects it.", "The circuit misses it.", "not as typed"))
        assert "Salt Lake City" in site.get("/bigrams", list="names", search="lake city").text


@pytest.fixture(scope="module")
def workplace(shared, weights, tmp_path_factory):
    """The files that the examples name, made from a few of the photographs, and an index of them."""
    folder = tmp_path_factory.mktemp("docs")
    coco = json.loads((shared / "coco" / "instances_boxes.json").read_bytes())
    photos = {int(path.stem): path for path in sorted((shared / "coco" / "photos").iterdir())}
    chosen = {1675, *list(photos)[:12]}
    for category in (c["id"] for c in coco["categories"] if c["name"] in ("cat", "dog", "car")):
        having = {item["image_id"] for item in coco["annotations"] if item["category_id"] == category}
        chosen |= set(sorted(having & set(photos))[:12])
    others = [number for number in photos if number not in chosen]
    sets = {"val2017": chosen, "my-photos": others[:4], "pointed/bows": others[4:6], "pointed/gables": others[6:8]}
    for name, numbers in sets.items():
        (folder / name).mkdir(parents=True)
        for number in numbers:
            shutil.copyfile(photos[number], folder / name / photos[number].name)
    coco["images"] = [image for image in coco["images"] if image["id"] in chosen]
    coco["annotations"] = [item for item in coco["annotations"] if item["image_id"] in chosen]
    (folder / "instances_val2017.json").write_text(json.dumps(coco))
    coco["images"] = [image | {"neg_category_ids": [], "not_exhaustive_category_ids": []} for image in coco["images"]]
    (folder / "lvis_v1_val.json").write_text(json.dumps(coco))
    articles = [json.loads(line) for line in (shared / "text" / "gum.jsonl").read_bytes().splitlines()]
    for article in articles:
        article["text"], article["pos"] = article["text"][:150], [span for span in article["pos"] if span[1] <= 150]
    write_jsonl(folder / "articles.jsonl", articles)
    scan(folder, weights)
    return folder


def scan(folder, weights):
    command("ingest", "images", "val2017", "--labels", "instances_val2017.json", "--weights", weights, cwd=folder)


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, workplace, weights, tmp_path, request):
    folder = shutil.copytree(workplace, tmp_path / "work")
    db = folder / "actdb.duckdb"
    if page in STARTS_EMPTY:
        db.unlink()
    if page in NEEDS_BIGRAMS:
        shutil.copyfile(request.getfixturevalue("demo")[0] / "demo.duckdb", db)
        command("drop", "dataset", "demo-pictures", "--yes", "--db", db)
        scan(folder, weights)
    for language, code in EXAMPLE.findall(PAGES[page].read_text()):
        if language == "sh":
            run_script(STAND_INS + code, folder, WEIGHTS=str(weights))
        elif language == "python":
            run_script('"$PYTHON" -c "$CODE"', folder, PYTHON=sys.executable, CODE=code)
        elif "@param" in code:
            (folder / "above.sql").write_text(code)
        else:
            run_script('duckdb -readonly -bail actdb.duckdb "$CODE"', folder, CODE=code)
    shutil.rmtree(folder)

import os
import shutil
from pathlib import Path

import pytest
from bigram_support import save_model
from hypothesis import settings
from support import command

import actdb
from actdb.errors import UserError
from actdb.ingest.bigrams.checkpoint import find_checkpoint

SHARED = Path(__file__).resolve().parents[2] / "shared"
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

# Tests run side by side, and a torch thread that spins while it waits takes the core that its partner needs.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test touches the user's index or cache, and a download that a test did not serve goes nowhere."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ACTDB_DB", raising=False)
        patch.setenv("ACTDB_DEVICE", "cpu")  # test_gpu.py alone uses a GPU.
        patch.setenv("ACTDB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ACTDB_MIRROR", tmp_path_factory.mktemp("empty-mirror").as_uri())
        yield


@pytest.fixture(scope="session")
def shared():
    """Real weights, photographs and reference values, which belong to others and so live beside the checkout."""
    if not SHARED.is_dir():
        reason = "needs ../shared: the test weights, photographs and reference values"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session")
def weights(shared):
    return shared / "inceptionv1" / "google2015.safetensors"


@pytest.fixture(scope="session")
def gpt2():
    try:
        return find_checkpoint("gpt2")
    except UserError as error:
        pytest.fail(str(error)) if os.environ.get("CI") else pytest.skip("needs GPT-2 from the Hugging Face hub")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    if not program:
        pytest.fail("needs chromium on PATH") if os.environ.get("CI") else pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE.split())


@pytest.fixture(scope="session")
def coco_index(shared, weights, tmp_path_factory):
    """mixed4e on all 600 photographs, with their boxes. Copy it before writing to it."""
    db = tmp_path_factory.mktemp("coco") / "actdb.duckdb"
    coco = shared / "coco"
    command(
        "ingest", "images", coco / "photos", "--labels", coco / "instances_boxes.json", "--weights", weights, "--db", db
    )
    return db


@pytest.fixture
def small_photos(shared, tmp_path):
    """Twelve of the photographs, in a folder that a test may change."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for photo in sorted((shared / "coco" / "photos").iterdir())[:12]:
        shutil.copyfile(photo, folder / photo.name)
    return folder


@pytest.fixture(scope="session")
def tiny_lm(tmp_path_factory):
    """Built like GPT-2, with two blocks of 128 neurons."""
    return save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def text_index(tiny_lm, tmp_path_factory):
    """mlp1 and resid1 on thirty labelled documents. Copy it before writing to it."""
    from text_support import documents

    db = tmp_path_factory.mktemp("text") / "actdb.duckdb"
    labels = {"label_columns": "genre", "span_columns": "pos"}
    actdb.ingest_text(documents(), model=tiny_lm, layers=["mlp1", "resid1"], context=24, db=db, **labels)
    return db

"""A scan of text through its life: resumed, added to, relabelled, checked, exported and dropped."""

import shutil

import duckdb
import pytest
import tiny
from bigram_support import save_model
from support import column, command, contents, rows
from text_support import documents, write_jsonl

import actdb
from actdb.errors import Unconfirmed
from actdb.ingest.text import scanner

LABELS = {"label_columns": "genre", "span_columns": "pos"}
PUBLIC = [
    "SELECT document, text, categories FROM documents",
    "SELECT document, char_start, char_end, text, categories FROM passages",
    "SELECT document, source, category, char_start, char_end FROM spans JOIN documents USING (document_key)",
    """SELECT layer, channel, a.document, char_start, max_position, min_position
    FROM text_activations a JOIN passages USING (scan, passage_key) WHERE channel < 9""",
    "SELECT layer, channel, best_category, selectivity FROM describe_units('mlp1')",
    "SELECT category, images, peaks_on, area_share FROM categories_under_peak('resid1:3')",
]


def public(db):
    return [rows(db, f"{sql} ORDER BY ALL") for sql in PUBLIC]


@pytest.fixture
def db(text_index, tmp_path):
    return shutil.copyfile(text_index, tmp_path / "index.duckdb")


def test_a_scan_built_in_steps_is_the_one_built_at_once(text_index, tiny_lm, tmp_path):
    db, corpus = tmp_path / "index.duckdb", tmp_path / "corpus.jsonl"
    actdb.ingest_text(write_jsonl(corpus, documents()[:20]), model=tiny_lm, layers="mlp1", context=24, db=db)
    later = write_jsonl(tmp_path / "more.jsonl", documents()[20:])
    added = actdb.ingest_text(later, model=tiny_lm, dataset="corpus", db=db)
    assert (added.documents, added.scan) == (30, "tiny-corpus") and added.scanned < added.passages / 2
    assert actdb.ingest_text(later, model=tiny_lm, layers="resid1", db=db).scanned == added.passages
    tags = write_jsonl(
        tmp_path / "tags.jsonl", [{"id": "other", "genre": "x"}, *({**d, "text": None} for d in documents())]
    )
    tags.write_text(tags.read_text().replace('"text": null, ', ""))
    said = command("ingest", "labels", tags, "--label-column", "genre", "--span-column", "pos", "--db", db).stderr
    assert "not in the dataset: 1, such as other" in said
    assert public(db) == public(text_index)
    assert actdb.verify(db=db).problems == []


def test_no_text_is_lost_and_the_same_ingest_again_changes_nothing(db, tiny_lm):
    joined = "SELECT string_agg(text, '' ORDER BY char_start) FROM passages GROUP BY document ORDER BY document"
    assert column(db, joined) == [each["text"] for each in documents()]
    assert max(column(db, "SELECT tokens FROM passages")) == 23
    before = db.read_bytes()
    assert actdb.ingest_text(documents(), model=tiny_lm, db=db, **LABELS).scanned == 0
    assert db.read_bytes() == before


def test_a_break_keeps_finished_passages(text_index, tiny_lm, tmp_path, monkeypatch):
    db, scan_shard, seen = tmp_path / "index.duckdb", scanner.TextScanner.__call__, []

    def breaking(self, passages, advance):
        seen.append(len(passages))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return scan_shard(self, passages, advance)

    monkeypatch.setattr(scanner.TextScanner, "__call__", breaking)
    options = {"model": tiny_lm, "layers": ["mlp1", "resid1"], "context": 24, "db": db, **LABELS}
    with pytest.raises(KeyboardInterrupt):
        actdb.ingest_text(documents(), **options)
    assert actdb.ingest_text(documents(), **options).passages == sum(seen) - seen[1]
    assert contents(db) == contents(text_index) and list(tmp_path.iterdir()) == [db]


def test_a_changed_document_is_replaced_in_this_scan_only_and_then_erased(db, tiny_lm):
    edited = documents()
    edited[0] |= {"text": "a secret"}
    edited[1]["id"] = "renamed"
    actdb.ingest_text(edited, model=tiny_lm, context=16, scan="other", db=db)
    assert column(db, "SELECT count(*) FROM documents WHERE document = 'd0-00'") == [2]
    assert rows(db, "token_values", unit="resid1:0", passage="renamed")
    with pytest.raises(Unconfirmed, match="removes 29"):
        actdb.ingest_text(edited[1:2], model=tiny_lm, scan="other", dataset="texts", prune=True, db=db)
    assert b"a secret" in db.read_bytes()
    assert actdb.ingest_text(documents(), model=tiny_lm, scan="other", db=db).documents == 30
    assert b"a secret" not in db.read_bytes() and actdb.verify(db=db).problems == []


def test_a_scan_holds_one_model_and_one_way_of_cutting(db, tiny_lm, tmp_path):
    same_name = save_model(tmp_path / "tiny", seed=1)
    for options, message in (
        ({"model": same_name}, "has other weights"),
        ({"context": 32}, "has context 24, not 32"),
        ({"context": 65}, "from 8 to 64"),
        ({"bos": False, "context": 24}, "has bos True, not False"),
        ({"maps": False}, "drop layer mlp1"),
    ):
        with pytest.raises(actdb.UserError, match=message):
            actdb.ingest_text(documents(), **{"model": tiny_lm, "db": db} | options)
    with pytest.raises(actdb.UserError, match="has other documents"):
        actdb.ingest_text(documents(seed=1), model=tiny_lm, db=db)
    with duckdb.connect(db) as connection:
        connection.execute("""UPDATE _actdb_store.models SET response = '{"resid1@1": [1, 1]}'""")
    with pytest.raises(actdb.UserError, match="computes other values than it did, first in resid1"):
        actdb.ingest_text(documents(), model=tiny_lm, layers="mlp0", db=db)


def test_without_maps_only_peaks_are_kept(tiny_lm, tmp_path):
    db = tmp_path / "index.duckdb"
    actdb.ingest_text(documents(5), model=tiny_lm, maps=False, db=db)
    actdb.ingest_text(documents(6), model=tiny_lm, layers="mlp0", db=db)
    assert column(db, "SELECT count(*) FROM _actdb_store.maps") == [0]
    with pytest.raises(actdb.UserError, match="--no-maps"):
        rows(db, "token_values", unit="mlp0:0", passage="d0-00")
    command("sheet", "top_passages", "unit=mlp0:0", "-o", tmp_path / "sheet.html", "--db", db)
    assert "only peaks are shaded" in (tmp_path / "sheet.html").read_text()


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("UPDATE peaks SET max_value = max_value + 0.05 WHERE channel = 3", "wrong max"),
        ("UPDATE maps SET levels = repeat('a', octet_length(levels))::BLOB WHERE channel = 3", "wrong map"),
        ("DELETE FROM maps WHERE channel = 3", "lacks some of its maps"),
        ("UPDATE passages SET text = upper(text)", "not the text that was scanned"),
    ],
)
def test_verify_finds_damage(db, damage, problem):
    with duckdb.connect(db) as connection:
        connection.execute(f"USE _actdb_store; {damage}")
    assert problem in " ".join(actdb.verify(db=db).problems)


def test_text_beside_images_is_described_exported_and_dropped(db, tmp_path):
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(3)), db)
    assert "the whole text of 30 documents" in command("info", "--db", db).stdout
    assert {"passage_key", "image_key"} < rows(db, "quantile_samples", unit="second:1")[0].keys()
    assert actdb.open(db).sheet("quantile_samples", {"unit": "second:1"}).width
    assert actdb.open(db).sheet("quantile_samples", {"unit": "mlp1:1"}).width
    written = {path.stem: count for path, count in actdb.export(tmp_path / "out", db=db).items()}
    assert (written["documents"], written["text_activations"]) == (30, written["passages"] * (128 + 32))
    assert (written["images"], written["activations"]) == (3, 3 * 20)

    actdb.drop("labels", "pos", db=db)
    actdb.drop("layer", "blocks.1.hook_resid_pre", db=db)
    assert column(db, "SELECT category FROM categories ORDER BY ALL") == ["Law", "fiction", "news"]
    assert actdb.verify(sample=0, db=db).problems == []
    with pytest.raises(actdb.UserError, match="only layer"):
        actdb.drop("layer", "mlp1", db=db)
    actdb.drop("scan", "tiny-texts", db=db)
    left = {table for table, (count, _) in contents(db).items() if count}
    assert not left & {f"_actdb_store.{name}" for name in ("documents", "passages", "maps", "unit_logits", "outputs")}
    assert "passage_key" not in rows(db, "quantile_samples", unit="second:1")[0]


def test_a_cluster_gives_the_same_rows(text_index, tiny_lm, tmp_path):
    from distributed import LocalCluster

    db, options = tmp_path / "index.duckdb", {"layers": ["mlp1", "resid1"], "context": 24, **LABELS}
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        actdb.ingest_text(documents(), model=tiny_lm, cluster=cluster.scheduler_address, db=db, **options)
    assert public(db) == public(text_index)

import shutil
import subprocess
import sys

import pytest
from bigram_support import ingest, rows, save_model, tokenizer, value
from support import command, shell

from actdb.errors import UserError
from actdb.index.bigrams import describe_runs, drop_phrase_list, drop_run, run_problems
from actdb.index.connection import parts_folder
from actdb.index.reading import reading
from actdb.index.writing import writing
from actdb.ingest.bigrams.phrases import ingest_phrases
from actdb.ingest.models.tokens import token_text
from actdb.ingest.parts import Parts

EVERY_ROW = "FROM bigrams ORDER BY run, neuron, first_id, second_id"
OPTIONS = ["--head=2", "--self-head=1", "--neuron=5", "--neuron=9", "--position=20", "--margin=3"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    db = tmp_path_factory.mktemp("bigrams") / "index.duckdb"
    ingest(model, db, run="first")
    return db


@pytest.fixture
def db(original, tmp_path):
    return shutil.copy(original, tmp_path / "index.duckdb")


def recheck(db, run, sample=10):
    from actdb.ingest.bigrams.run_check import recheck_run

    return recheck_run(db, run, sample)


def stored(db, table):
    return value(db, f"SELECT count(*) FROM _actdb_store.{table}")


def test_the_fast_filter_finds_the_pairs_that_a_literal_one_does(model, original):
    from actdb.ingest.bigrams.checkpoint import find_checkpoint
    from actdb.ingest.bigrams.model import boot
    from actdb.ingest.bigrams.run_check import PlainPath

    plain = PlainPath(boot(find_checkpoint(str(model))), 2, 1, 20, len(tokenizer()))
    surely, perhaps = set(), set()
    for second in range(len(tokenizer())):
        margin, self_margin = plain.margins(second)
        for pairs, slack in ((surely, 1e-4), (perhaps, -1e-4)):
            passed = ((margin > 3 + slack) & (self_margin > slack)).nonzero().flatten().tolist()
            pairs.update((first, second) for first in passed if first != second)
    found = {(row["first_id"], row["second_id"]) for row in rows(original, "SELECT first_id, second_id FROM bigrams")}
    assert len(surely) > 5000
    assert surely <= found <= perhaps


@pytest.mark.parametrize("way", ["as this processor does", "in float32, as on a GPU"])
@pytest.mark.parametrize("tokens", [2, 513, 1025])
def test_the_screen_loses_no_pair_however_uneven_the_vectors(way, tokens, monkeypatch):
    import torch

    from actdb.ingest.bigrams import candidates

    if "GPU" in way:
        monkeypatch.setattr(candidates, "in_bytes", candidates.in_float32)
    torch.manual_seed(0)
    query, key = torch.randn(2, tokens, 64) * torch.randn(2, tokens, 1).exp() * torch.randn(2, 1, 64).exp()
    query[0], key[:, 0] = 0, 0
    pair_filter = candidates.PairFilter(query, key, 4, torch.device("cpu"))
    found = torch.zeros(tokens, tokens, dtype=torch.bool)
    for start in range(0, tokens, 1024):
        pairs = pair_filter.candidates(range(start, start + 1024))
        found[pairs.first, pairs.second] = True

    scores = key.double() @ query.double().T
    excess = torch.minimum(scores - scores.mean(0) - 4, scores - scores.diagonal())
    clear = excess.abs() > 1e-5 * query.norm(dim=1) * (1 + key.norm(dim=1)[:, None])
    assert torch.equal(found[clear], excess[clear] > 0)


def test_the_largest_bytes_do_not_overflow():
    import torch

    from actdb.ingest.bigrams.candidates import LARGEST_KEY, LARGEST_QUERY, in_bytes

    keys, queries = torch.full((128, 64), 1.0 * LARGEST_KEY), torch.full((2, 64), 1.0 * LARGEST_QUERY)
    limits = keys[0] @ queries[0] - torch.tensor([1, 0])
    assert in_bytes(queries, limits)(keys).tolist() == list(range(0, 256, 2))


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt_neo", {"attention_types": [[["global", "local"], 1]]}),
        ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "spare_embeddings": 700}),
        ("gpt_bigcode", {}),
    ],
)
def test_other_architectures_equal_the_plain_path(kind, config, tmp_path):
    db = tmp_path / "index.duckdb"
    run = ingest(save_model(tmp_path / kind, kind, **config), db)
    assert value(db, "SELECT candidates FROM runs") > 100
    assert recheck(db, run) == []


@pytest.mark.parametrize(
    ("kind", "config", "reason"),
    [
        ("llama", {"intermediate_size": 64}, "rotary positions"),
        ("bloom", {}, "no learned position"),
        ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "do_layer_norm_before": False}, "normalises after"),
        ("gpt2", {"activation_function": "tanh"}, "no plain MLP"),
    ],
)
def test_a_model_for_which_the_formulas_fail_is_refused_with_the_reason(kind, config, reason, tmp_path):
    with pytest.raises(UserError, match=f"formulas do not hold.*{reason}"):
        ingest(save_model(tmp_path / kind, kind, **config), tmp_path / "index.duckdb")
    assert not (tmp_path / "index.duckdb").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": None, "neurons": []}, "needs --head, --neuron"),
        ({"head": 4}, "--head must be from 0 to 3"),
        ({"neurons": [128]}, "--neuron must be from 0 to 127"),
        ({"position": 500}, "--position must be from 0 to 63"),
        ({"vocab": 10**6}, "--vocab must be from 2 to"),
        ({"margin": float("nan")}, "finite"),
        ({"context": "ab " * 100}, "Shorten it"),
        ({"margin": -99, "neurons": range(64)}, r"would store about [\d,]{11} rows"),
    ],
)
def test_bad_settings_are_refused(settings, message, model, tmp_path):
    with pytest.raises(UserError, match=message):
        ingest(model, tmp_path / "index.duckdb", **settings)
    assert list(tmp_path.iterdir()) == []


def test_a_margin_that_nothing_passes_makes_an_empty_run(model, db):
    run = ingest(model, db, margin=999)
    assert value(db, "SELECT candidates FROM runs WHERE run = ?", run) == 0
    assert value(db, "SELECT failed_test FROM explain_bigram(' ab', ' cd', run := ?)", run).startswith("margin")
    assert recheck(db, run) == []


def test_a_folder_that_is_no_model_is_refused(model, tmp_path):
    db = tmp_path / "index.duckdb"
    with pytest.raises(UserError, match=r"config\.json"):
        ingest(tmp_path / "missing", db)
    torn = shutil.copytree(model, tmp_path / "torn")
    (torn / "model.safetensors").write_bytes(b"half")
    with pytest.raises(UserError, match="cannot load"):
        ingest(torn, db)


def test_a_repeated_ingest_does_nothing_and_loads_no_model(model, db):
    before = db.read_bytes()
    script = "import sys, actdb.cli\ntry: actdb.cli.main()\nfinally: print('torch' in sys.modules)"
    arguments = ["ingest", "bigrams", "--model", model, *OPTIONS, "--run", "first", "--db", db]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"
    assert "already" in done.stderr
    assert db.read_bytes() == before


def test_other_settings_or_weights_under_one_name_never_merge(model, db, tmp_path):
    done = command("ingest", "bigrams", "--model", model, *OPTIONS, "--vocab=500", "--run=first", "--db", db, expect=1)
    assert "other settings (vocab unset)" in done.stderr

    folder = save_model(tmp_path / "training")
    ingest(folder, db, vocab=300)
    save_model(folder, seed=1)
    with pytest.raises(UserError, match="not the ones that this index was made with"):
        ingest(folder, db, vocab=400)


def test_runs_live_side_by_side_and_share_factors_until_the_last_is_dropped(model, db, original):
    tokens = len(tokenizer())
    smaller, other_head = ingest(model, db, vocab=1500), ingest(model, db, head=3, vocab=1500)
    assert smaller == "tiny-head2-neuron5+9-margin3-vocab1500-position20"
    assert (stored(db, "token_embeddings"), stored(db, "token_factors")) == (tokens, 2 * tokens)
    assert rows(db, EVERY_ROW.replace("ORDER", "WHERE run = 'first' ORDER")) == rows(original, EVERY_ROW)

    with writing(db) as connection:
        drop_run(connection, "first")
        drop_run(connection, other_head)
        assert run_problems(connection) == []
        with pytest.raises(UserError, match="No run is called 'first'"):
            drop_run(connection, "first")
    assert stored(db, "token_factors") == tokens
    assert recheck(db, smaller) == []

    with writing(db) as connection:
        drop_run(connection, smaller)
    assert [stored(db, table) for table in ("candidates", "tokens", "token_embeddings", "token_factors")] == [0] * 4


def test_an_unconfirmed_run_says_so_and_is_completed_by_the_same_command(model, original, tmp_path):
    db = tmp_path / "index.duckdb"
    ingest(model, db, run="first", confirm=False)
    assert value(db, "SELECT count(activation) + count(logprob) + count(confirmed) FROM bigrams") == 0
    assert rows(db, "FROM known_bigrams(confirmed_only := false, min_contribution := 0)")
    for query in ("known_bigrams()", "false_bigrams()", "known_bigrams(confirmed_only := false, min_activation := 1)"):
        with pytest.raises(UserError, match="--no-confirm"):
            rows(db, f"FROM {query}")
    ingest(model, db, run="first")
    ingest(model, db, run="first", confirm=False)
    assert rows(db, EVERY_ROW) == rows(original, EVERY_ROW)


def test_an_interrupted_ingest_resumes_to_the_same_rows(model, original, tmp_path, monkeypatch, capsys):
    db, save = tmp_path / "index.duckdb", Parts.save

    def save_then_stop(self, items, tables):
        part = save(self, items, tables)
        if "0" in items:
            raise KeyboardInterrupt
        return part

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "save", save_then_stop)
        for margin in (3, 2.5):  # The second leaves parts that must not be taken for the first's.
            with pytest.raises(KeyboardInterrupt):
                ingest(model, db, run="first", margin=margin)
    assert not db.exists()
    ingest(model, db, run="first")
    assert "resuming, with 5 of 7" in capsys.readouterr().err
    assert rows(db, EVERY_ROW) == rows(original, EVERY_ROW)
    assert not parts_folder(db).exists()


@pytest.mark.parametrize(
    ("damage", "consistency", "recomputed"),
    [
        ("UPDATE _actdb_store.candidates SET logprob = logprob - 0.01", None, "logprob"),
        ("UPDATE _actdb_store.neuron_factors SET head_reader = self_reader", None, "comes from the factors"),
        (
            "DELETE FROM _actdb_store.candidates WHERE first_id % 2 = 0",
            "one row for each candidate",
            "candidates that end",
        ),
        ("DELETE FROM _actdb_store.token_factors WHERE token_id = 7", "token_factors does not have", None),
        ("UPDATE _actdb_store.candidates SET margin = 1 WHERE first_id < 99", "breaks the run's own settings", None),
        ("DELETE FROM _actdb_store.runs", "belong to nothing", None),
    ],
)
def test_damage_is_found(damage, consistency, recomputed, db):
    with writing(db) as connection:
        connection.execute(damage)
        problems = "\n".join(run_problems(connection))
    assert consistency in problems if consistency else not problems
    if recomputed:
        assert recomputed in "\n".join(recheck(db, "first", 40))


def test_tokens_keep_their_bytes_and_no_two_look_alike(original):
    tokens = rows(original, "FROM tokens")
    assert len({token["text"] for token in tokens}) == len({token["shown"] for token in tokens}) == len(tokenizer())
    shown = {token["bytes"]: token["shown"] for token in tokens}
    assert [shown[raw] for raw in (b" ab", b"\n", b"\xe2", b"\\", b"\x1b")] == ["␣ab", r"\n", r"\xe2", r"\\", r"\x1b"]
    assert token_text("é\u00a0␣".encode() + b"\xe2\x80") == r"é\xc2\xa0\xe2\x90\xa3\xe2\x80"


def test_parts_left_by_a_kill_just_after_publishing_go_at_the_next_run(model, tmp_path, monkeypatch):
    db, file = tmp_path / "killed.duckdb", tmp_path / "names.txt"
    file.write_text("ab cd\nef gh\n")
    for work in (lambda: ingest(model, db, vocab=300), lambda: ingest_phrases(file, model=str(model), db=db)):
        with monkeypatch.context() as patch:
            patch.setattr("actdb.ingest.parts.Parts.discard", lambda parts: None)
            work()
        assert (tmp_path / "killed.duckdb.parts").exists()
        work()
        assert not (tmp_path / "killed.duckdb.parts").exists()


def test_phrases_are_split_exactly_replaced_when_edited_and_dropped(model, db, tmp_path, capsys):
    file = tmp_path / "names.txt"
    file.write_text("ab cd\nef gh\nij kl\none too long\n")
    name = ingest_phrases(file, model=str(model), db=db)
    (tmp_path / "names.csv").write_text("ab ef\ngh cd\n")
    with pytest.raises(UserError, match=r"came from .*names\.txt"):
        ingest_phrases(tmp_path / "names.csv", model=str(model), db=db)
    assert "Left out 1 phrase not of two tokens: 'one too long'" in capsys.readouterr().err
    assert value(db, "SELECT max(abs(bias + direct + list_sum(heads) - activation)) FROM phrase_activations") < 1e-4
    texts = {row["text"]: row["is_known"] for row in rows(db, "FROM phrases")}
    assert [text for text in texts if texts[text]] == [" ab cd", " ef gh", " ij kl"]
    assert len(texts) == 6

    ingest_phrases(file, model=str(model), db=db)
    assert "already" in capsys.readouterr().err
    file.write_text("phrase,known\nab cd,yes\ncd ab,no\n")
    ingest_phrases(file, model=str(model), db=db)
    assert shell(db, "SELECT text, is_known, is_shuffled FROM phrases ORDER BY phrase_number") == [
        {"text": " ab cd", "is_known": True, "is_shuffled": False},
        {"text": " cd ab", "is_known": False, "is_shuffled": False},
    ]
    with reading(db) as connection:
        assert run_problems(connection) == []
        (run_heading, run), (list_heading, phrase_list) = describe_runs(connection)
    assert (run_heading, list_heading) == ("Run first", "Phrase list names-tiny")
    assert run["neurons"] == "5, 9"
    assert phrase_list["phrases"].startswith("1 known and 1 unknown")

    with writing(db) as connection:
        drop_phrase_list(connection, name)
    assert (stored(db, "phrase_activations"), stored(db, "tokens")) == (0, len(tokenizer()))


def test_a_phrase_and_a_candidate_have_the_same_activation(model, db, tmp_path):
    candidates = rows(db, "FROM bigrams WHERE neuron = 5 AND regexp_full_match(text, ' \\w\\w \\w\\w') LIMIT 150")
    (tmp_path / "pairs.txt").write_text("\n".join(row["text"] for row in candidates))
    ingest_phrases(tmp_path / "pairs.txt", model=str(model), db=db)
    found = {row["text"]: row["activation"] for row in rows(db, "FROM phrase_activations WHERE neuron = 5")}
    assert len(candidates) == 150
    assert [found[row["text"]] for row in candidates] == pytest.approx([r["activation"] for r in candidates], abs=1e-4)

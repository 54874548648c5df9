"""A scan of text against a plain hook on one unpadded passage at a time."""

import json
import os
from functools import partial

import numpy as np
import pytest
import torch
from bigram_support import save_model, tokenizer
from hypothesis import given
from hypothesis import strategies as st
from support import column, command, rows
from text_support import assert_stored, documents, hooked, plain

import actdb
from actdb.ingest.models.language import find_language_model
from actdb.ingest.text import passages

TEXTS = [
    "Wikinews spoke to a bar owner in New York.\n\nShe didn't hesitate: 猫 and 😀 are, she said, “naïve” choices. " * 2,
    "Short.",
    "def f(x):\n\treturn x  # so   spaced \n",
]
KNOWN = {
    "mlp3:1605": {"I would not hesitate": 3.63, "I would always hesitate": 0.12},
    "mlp2:1154": {"I would not": 2.29, "I would always": -0.01},
    "mlp5:671": {"It doesn't hurt": 1.74, "It does hurt": 0.03},
}


def fetched(model):
    try:
        return find_language_model(model).folder
    except actdb.UserError as error:
        pytest.fail(str(error)) if os.environ.get("CI") else pytest.skip(f"needs {model} from the Hugging Face hub")


@pytest.mark.parametrize(
    ("model", "neurons", "block"),
    [
        ("EleutherAI/pythia-70m-deduped", "gpt_neox.layers.2.mlp.dense_4h_to_h", "gpt_neox.layers.3"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "model.layers.2.mlp.down_proj", "model.layers.3"),
    ],
)
def test_real_models(model, neurons, block, tmp_path):
    folder, db = fetched(model), tmp_path / "index.duckdb"
    actdb.ingest_text(TEXTS, model=model, layers=["blocks.2.mlp.hook_post", "resid3"], context=32, db=db)
    assert_stored(db, "mlp2", partial(hooked, folder, neurons))
    assert_stored(db, "resid3", partial(hooked, folder, block))
    plain.cache_clear()


def test_gpt2_its_known_neurons_and_its_logits(gpt2, tmp_path):
    db, texts = tmp_path / "index.duckdb", [text for each in KNOWN.values() for text in each]
    layers = [unit.partition(":")[0] for unit in KNOWN]
    actdb.ingest_text([{"id": text[:40], "text": text} for text in texts + TEXTS], layers=layers, context=32, db=db)
    assert_stored(db, "mlp5", partial(hooked, gpt2.folder, "transformer.h.5.mlp.c_proj"))
    for unit, values in KNOWN.items():
        for text, value in values.items():
            last = rows(db, "token_values", unit=unit, passage=text)[-1]
            assert last["value"] == pytest.approx(value, abs=0.005 + last["error"])
    [top] = (row for row in rows(db, "top_passages", unit="blocks.3.mlp.hook_post:1605") if row["text"] == texts[0])
    assert (top["token"], top["peak_start"], top["peak_end"]) == (" hesitate", 11, 20)

    words, model = plain(str(gpt2.folder))
    written = model.transformer.h[3].mlp.c_proj.weight[1605].detach()
    logits = (((written - written.mean()) * model.transformer.ln_f.weight) @ model.lm_head.weight.T).detach()
    logits -= logits.mean()
    stored, best = rows(db, "unit_logits", unit="mlp3:1605", k=3), [*logits.topk(3)[1], *(-logits).topk(3)[1]]
    assert [row["token"] for row in stored] == [words.decode(token) for token in best]
    assert [row["logit"] for row in stored] == pytest.approx(logits[torch.stack(best)].tolist(), abs=1e-4)
    plain.cache_clear()


@pytest.mark.parametrize(
    ("kind", "config", "neurons"),
    [
        ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32}, "model.decoder.layers.1.fc2"),
        ("qwen2", {"intermediate_size": 32, "num_key_value_heads": 2}, "model.layers.1.mlp.down_proj"),
        ("gemma2", {"intermediate_size": 48, "head_dim": 8, "pad_token_id": None}, "model.layers.1.mlp.down_proj"),
    ],
)
def test_other_families(kind, config, neurons, tmp_path):
    model, db = save_model(tmp_path / kind, kind, **config), tmp_path / "index.duckdb"
    actdb.ingest_text([each["text"] for each in documents(4)], model=model, db=db)
    assert_stored(db, "mlp1", partial(hooked, model, neurons))
    assert len(rows(db, "unit_logits", unit="mlp1:3")) == 20


def test_other_hooks_share_the_pass_and_are_listed(tiny_lm, tmp_path):
    db, texts = tmp_path / "index.duckdb", [each["text"] for each in documents(4)]
    sites = {
        "blocks.0.attn.hook_z": ("transformer.h.0.attn.c_proj", "input"),
        "blocks.1.mlp.hook_pre": ("transformer.h.1.mlp.c_fc", "output"),
        "resid2": ("transformer.h.1", "output"),
        "mlp0": ("transformer.h.0.mlp.c_proj", "input"),
    }
    actdb.ingest_text(texts, model=tiny_lm, layers=list(sites), bos=False, db=db)
    for layer, (module, side) in sites.items():
        assert_stored(db, layer, partial(hooked, tiny_lm, module, side=side, bos=False))
    listed = {row["layer"]: row["channels"] for row in actdb.list_layers(tiny_lm)}
    assert {name: listed[name] for name in sites} == dict(rows_as_pairs(db, "SELECT layer, channels FROM layers"))
    assert "blocks.0.attn.hook_pattern" not in listed
    for layer, message in {"blocks.0.attn.hook_pattern": "a vector for each token", "mlp2": "Nearest: mlp"}.items():
        with pytest.raises(actdb.UserError, match=message):
            actdb.ingest_text(texts, model=tiny_lm, layers=layer, db=db)


def rows_as_pairs(db, sql):
    return [tuple(row.values()) for row in rows(db, sql)]


def test_every_token_is_kept_to_a_byte(text_index, tiny_lm):
    for passage in rows(text_index, "FROM passages ORDER BY tokens DESC, passage_key LIMIT 3"):
        right = hooked(tiny_lm, "transformer.h.1", passage["text"])[:, 7]
        found = rows(text_index, "token_values", unit="resid1:7", passage=str(passage["passage_key"]))
        assert found[0]["error"] == pytest.approx(np.ptp(right) / 510, rel=1e-3)
        assert [row["value"] for row in found] == pytest.approx(right, abs=found[0]["error"] * 1.01)
        assert not any("\ufffd" in row["token"] or not row["token"] for row in found)


def test_a_passages_values_do_not_depend_on_the_others(text_index, tiny_lm, tmp_path):
    db, one = tmp_path / "index.duckdb", documents()[1:2]
    actdb.ingest_text(one, model=tiny_lm, layers="mlp1", context=24, db=db)
    sql = "SELECT max_value FROM text_activations WHERE layer = 'mlp1' AND document = $id ORDER BY passage_key, channel"
    assert column(db, sql, id=one[0]["id"]) == pytest.approx(column(text_index, sql, id=one[0]["id"]), abs=1e-5)


def test_bfloat16_is_recorded_and_is_another_scan(tiny_lm, tmp_path):
    db, corpus = tmp_path / "index.duckdb", tmp_path / "lines.txt"
    corpus.write_text("ab cd ef\ngo do\n")
    command("ingest", "text", corpus, "--model", tiny_lm, "--precision", "bfloat16", "--db", db)
    assert json.loads(column(db, "SELECT preprocessing FROM scans")[0])["precision"] == "bfloat16"
    assert_stored(db, "mlp1", partial(hooked, tiny_lm, "transformer.h.1.mlp.c_proj"), tolerance=0.1)
    with pytest.raises(actdb.UserError, match="precision bfloat16, not float32"):
        actdb.ingest_text(corpus, model=tiny_lm, db=db)


PIECES = ["ab", " ab", " ", "\n", "\r\n", "猫", "😀", "e\u0301", "<|endoftext|>", "x" * 40, "\0"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=120).map("".join), st.integers(7, 20))
def test_passages_hold_every_character_once_and_no_special_token(text, most):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "WINDOW", 0)
        CUTTER.most = most
        cut = list(CUTTER.passages(text))
    assert [start for start, *_ in cut] == [0, *(end for _, end, _ in cut[:-1])] and cut[-1][1] == len(text)
    for start, end, tokens in cut:
        assert 0 < len(tokens.ids) <= most and tokenizer().bos_token_id not in tokens.ids
        assert tokenizer().decode(tokens.ids) == text[start:end]
        covered = {n for first, stop in zip(tokens.starts, tokens.ends, strict=True) for n in range(first, stop)}
        assert covered == set(range(end - start))


CUTTER = passages.Cutter(tokenizer(), 8)

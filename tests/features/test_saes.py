"""SAEs trained and saved by their own libraries, against those libraries' own encoders."""

import json
import shutil
from functools import cache, partial

import pytest
import torch
from support import column, command, rows
from text_support import assert_stored, documents, hooked, plain

import actdb

TEXTS = [each["text"] for each in documents(12)]
RESID, WIDTH = "blocks.1.hook_resid_pre", 48


@cache
def activations(model, module="transformer.h.1", side="input"):
    texts = [each["text"][:24] for each in documents(120, seed=1)]
    return torch.cat([torch.from_numpy(hooked(model, module, text, side)) for text in texts])


def train(kind, vectors, folder, metadata=(), **settings):
    import sae_lens
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    torch.manual_seed(0)
    config = getattr(sae_lens, f"{kind}TrainingSAEConfig")(d_in=vectors.shape[1], d_sae=WIDTH, **settings)
    for name, value in {"hook_name": RESID, "context_size": 32, "prepend_bos": True, **dict(metadata)}.items():
        setattr(config.metadata, name, value)
    batches = iter(lambda: vectors[torch.randint(len(vectors), (128,))], None)
    training = SAETrainerConfig(128 * 150, 128, lr=0.02, lr_end=0.02, n_batches_for_norm_estimate=5)
    SAETrainer(training, getattr(sae_lens, f"{kind}TrainingSAE")(config), batches).fit().save_inference_model(folder)
    return folder


def edited(folder, copy, change):
    shutil.copytree(folder, copy)
    config = json.loads((copy / "cfg.json").read_text())
    (copy / "cfg.json").write_text(json.dumps(change(config) or config))
    return copy


@cache
def loaded(folder):
    from sae_lens import SAE

    return SAE.load_from_disk(folder)


def own_encoding(folder, model, text, prepare=lambda vectors: vectors):
    vectors = prepare(torch.from_numpy(hooked(model, "transformer.h.1", text)))
    return loaded(folder).encode(vectors).detach().numpy()


@pytest.fixture(scope="module")
def topk(tiny_lm, tmp_path_factory):
    return train("TopK", activations(tiny_lm), tmp_path_factory.mktemp("saes") / "topk", k=6)


def old_style(config):
    old = {name: config[name] for name in ("d_in", "d_sae", "dtype", "apply_b_dec_to_input")}
    return (
        old
        | {"architecture": "standard", "activation_fn_str": "topk", "activation_fn_kwargs": {"k": 6}}
        | {"hook_point": "blocks.0.hook_resid_post", "context_size": 32, "normalize_activations": False}
    )


def test_each_architecture_of_sae_lens_in_one_pass(tiny_lm, topk, tmp_path):
    vectors, db = activations(tiny_lm), tmp_path / "index.duckdb"
    folders = [
        topk,
        train("Standard", vectors, tmp_path / "standard", normalize_activations="expected_average_only_in"),
        train("Gated", vectors, tmp_path / "gated", apply_b_dec_to_input=False),
        train("JumpReLU", vectors, tmp_path / "jumprelu", l0_coefficient=0.1, normalize_activations="layer_norm"),
        train("BatchTopK", vectors, tmp_path / "batch", k=6),
        edited(topk, tmp_path / "old", old_style),
    ]
    actdb.ingest_text(TEXTS, model=tiny_lm, sae=folders, db=db)
    for folder in folders:
        assert_stored(db, folder.name, partial(own_encoding, folder, tiny_lm))
    layers = {row["layer"]: row for row in rows(db, "FROM layers")}
    assert {(row["source_layer"], row["is_sparse"], row["grid_cols"]) for row in layers.values()} == {
        ("resid1", True, 31)
    }
    assert layers["old"]["active_features"] == pytest.approx(6, abs=0.1)

    sae, every = loaded(topk), column(db, "SELECT text FROM passages")
    seen = torch.cat([torch.from_numpy(hooked(tiny_lm, "transformer.h.1", text)) for text in every])
    explained = 1 - (sae(seen) - seen).square().sum() / (seen - seen.mean(0)).square().sum()
    assert layers["topk"]["variance_explained"] == pytest.approx(explained.item(), abs=1e-4)
    cosines = torch.cosine_similarity(sae.W_dec[5], sae.W_dec).detach()
    assert rows(db, "nearest_units", unit="topk:5", layer="old")[0]["channel"] == 5
    own = rows(db, "nearest_units", unit="topk:5", layer="topk")
    assert [row["cosine"] for row in own] == pytest.approx(cosines.topk(11).values[1:].tolist(), abs=1e-5)
    verdict = actdb.verify(db=db)
    assert (verdict.problems, verdict.not_recomputed) == ([], [])


@pytest.mark.parametrize(
    ("module", "settings"), [("h.0", {}), ("h.1.mlp", {"transcode": True, "skip_connection": True})]
)
def test_sparsify(module, settings, tiny_lm, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSIFY_DISABLE_TRITON", "1")
    from datasets import Dataset
    from sparsify import SparseCoder, SparseCoderConfig, TrainConfig, Trainer
    from transformers import AutoModel

    ids = plain(str(tiny_lm))[0]("".join(each["text"] for each in documents(300, seed=1)))["input_ids"]
    data = Dataset.from_dict({"input_ids": torch.tensor(ids[: 32 * 400]).view(-1, 32)}).with_format("torch")
    coder = SparseCoderConfig(num_latents=WIDTH, k=8, **settings)
    options = {"optimizer": "adam", "lr": 0.02, "lr_warmup_steps": 0, "log_to_wandb": False, "run_name": "run"}
    torch.manual_seed(0)
    Trainer(
        TrainConfig(coder, 4, hookpoints=[module], save_dir=str(tmp_path), **options),
        data,
        AutoModel.from_pretrained(tiny_lm),
    ).fit()
    folder, db = tmp_path / "run" / module, tmp_path / "index.duckdb"
    own = SparseCoder.load_from_disk(folder)

    def encoding(text):
        vectors = hooked(tiny_lm, f"transformer.{module}", text, "input" if settings else "output")
        found = own.encode(torch.from_numpy(vectors))
        return torch.zeros(len(vectors), WIDTH).scatter(1, found.top_indices, found.top_acts).detach().numpy()

    actdb.ingest_text(TEXTS, model=tiny_lm, sae=folder, name="folder", db=db)
    actdb.ingest_text(
        TEXTS, model=tiny_lm, sae=own, layers=module + ".input" * bool(settings), allow_poor_fit=True, db=db
    )
    for layer in ("folder", "sae"):
        assert_stored(db, layer, encoding)
    assert column(db, "SELECT variance_explained FROM layers WHERE layer = 'folder'")[0] > 0.4
    assert rows(db, "unit_logits", unit="folder:0")


def test_centring_is_applied_when_it_is_known_and_named_when_it_is_not(tiny_lm, tmp_path):
    def centred(vectors):
        return vectors - vectors.mean(1, keepdim=True)

    db, flag = tmp_path / "index.duckdb", {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    folder = train("TopK", centred(activations(tiny_lm)), tmp_path / "centred", flag, k=24)
    silent = edited(
        folder, tmp_path / "silent", lambda config: config["metadata"].update(model_from_pretrained_kwargs={})
    )
    with pytest.raises(actdb.UserError, match="trained on a centred residual stream"):
        actdb.ingest_text(TEXTS, model=tiny_lm, sae=silent, db=db)
    actdb.ingest_text(TEXTS, model=tiny_lm, sae=folder, db=db)
    assert_stored(db, "centred", partial(own_encoding, folder, tiny_lm, prepare=centred))


def test_a_release_is_fetched_with_what_only_its_listing_knows(tiny_lm, topk, tmp_path, monkeypatch):
    from sae_lens.loading import pretrained_sae_loaders

    def from_the_hub(repo_id, filename, **options):
        assert (repo_id, filename.partition("/")[0]) == ("jbloom/GPT2-Small-SAEs-Reformatted", RESID)
        return str(old / filename.partition("/")[2])

    old, db = edited(topk, tmp_path / "old", old_style), tmp_path / "index.duckdb"
    from safetensors.torch import save_file

    save_file({"sparsity": torch.zeros(WIDTH)}, old / "sparsity.safetensors")
    monkeypatch.setattr(pretrained_sae_loaders, "hf_hub_download", from_the_hub)
    actdb.ingest_text(TEXTS, model=tiny_lm, sae=f"gpt2-small-res-jb:{RESID}", name="jb", db=db)
    assert_stored(
        db, "jb", partial(own_encoding, old, tiny_lm, prepare=lambda vectors: vectors - vectors.mean(1, keepdim=True))
    )
    assert "--download" in actdb.verify(db=db).not_recomputed[0]
    with pytest.raises(actdb.UserError, match=f"Nearest: {RESID}"):
        actdb.ingest_text(TEXTS, model=tiny_lm, sae="gpt2-small-res-jb:blocks.1.hook_resid", db=db)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"architecture": "temporal"}, {}, "the architecture 'temporal'"),
        ({"normalize_activations": "expected_average_only_in"}, {}, "the scale is not among its weights"),
        ({"hook_name": "blocks.1.mlp.hook_post"}, {}, "reads 32 channels, and mlp1 has 128"),
        ({"hook_name": "blocks.0.hook_resid_pre"}, {}, "likely causes are another model or layer"),
        ({"hook_name": None}, {}, "does not say which layer it reads"),
        ({"hook_head_index": 1}, {}, "one attention head"),
        ({}, {"context": 33}, "from 8 to 32, the most that sae can take"),
        ({}, {"bos": False}, "suits sae and not this command"),
        ({}, {"name": "resid1", "layers": "resid1"}, "also the name of one of the model's layers"),
    ],
)
def test_an_sae_that_does_not_fit_is_refused_before_the_scan(change, options, message, tiny_lm, topk, tmp_path):
    def apply(config):
        for name, value in change.items():
            (config if name in config else config["metadata"])[name] = value

    with pytest.raises(actdb.UserError, match=message):
        actdb.ingest_text(
            TEXTS, model=tiny_lm, sae=edited(topk, tmp_path / "sae", apply), db=tmp_path / "a.duckdb", **options
        )
    assert [path.name for path in tmp_path.iterdir()] == ["sae"]


def test_an_sae_of_another_model_is_refused(gpt2, topk, tmp_path):
    other = edited(topk, tmp_path / "sae", lambda config: config["metadata"].update(model_name="pythia-70m-deduped"))
    with pytest.raises(actdb.UserError, match="trained on pythia-70m-deduped, not gpt2"):
        actdb.ingest_text(TEXTS, sae=other, db=tmp_path / "index.duckdb")


def test_a_layer_keeps_its_sae_and_an_index_never_loads_one_unasked(tiny_lm, topk, tmp_path):
    db, corpus = tmp_path / "index.duckdb", tmp_path / "corpus.txt"
    poor = edited(
        topk, tmp_path / "poor", lambda config: config["metadata"].update(hook_name="blocks.0.hook_resid_pre")
    )
    corpus.write_text("ab cd ef\ngo do be\n")
    said = command("ingest", "text", corpus, "--model", tiny_lm, "--sae", poor, "--allow-poor-fit", "--db", db).stderr
    assert "of its 48 features active at a time, and explains" in said
    corpus.write_text("ab cd ef\ngo do be\nab ab\n")
    with pytest.raises(actdb.UserError, match=f"--sae {poor}"):
        actdb.ingest_text(corpus, model=tiny_lm, db=db)
    with pytest.raises(actdb.UserError, match="already has a layer poor"):
        actdb.ingest_text(corpus, model=tiny_lm, sae=topk, name="poor", db=db)
    assert actdb.ingest_text(corpus, model=tiny_lm, sae=poor, db=db).scanned == 1

    actdb.ingest_text(corpus, model=tiny_lm, sae=topk, db=db)
    with pytest.raises(actdb.UserError, match="compared with topk, and not with poor"):
        rows(db, "nearest_units", unit="topk:1", layer="poor")
    assert actdb.ingest_text(corpus, model=tiny_lm, sae=[topk, poor], db=db).scanned == 0
    assert rows(db, "nearest_units", unit="topk:1", layer="poor")[0]["cosine"] == pytest.approx(1)

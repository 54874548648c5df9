"""Maps, attributions and effects equal those of a plain model, run on one input at a time."""

import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from support import column, rows
from text_support import documents, plain

import actdb
from actdb.index.maps import maps_of
from actdb.index.reading import reading

RESNET = "timm/resnet18.a1_in1k"


def stored_maps(db, unit, keys):
    [scan], (layer, channel) = column(db, "SELECT scan FROM scans"), unit.split(":")
    with reading(db) as connection:
        found = maps_of(connection, {(scan, layer, int(channel), key) for key in keys})
    return {name[3]: np.array(row["map"]) for name, row in found.items()}


def assert_near(got, right, share=2e-3):
    right = np.asarray(right)
    assert np.abs(right).max() > 0
    np.testing.assert_allclose(got, right, rtol=0, atol=share * np.abs(right).max())


def stored_shares(db, unit, key, pole, width):
    found, (layer, channel) = np.zeros(width), unit.split(":")
    where = f"layer = '{layer}' AND channel = {channel} AND image_key = {key} AND pole = '{pole}'"
    for row in rows(db, f"FROM attributions WHERE {where}"):
        found[row["source_channel"]] = row["contribution"]
    return found


def assert_effects(db, unit, pairs):
    """Each pair is the logits with the unit and without it."""
    plain, silenced = map(torch.stack, zip(*pairs, strict=True))
    logit = (plain - silenced).mean(0)
    right = {"logit": logit - logit.mean(), "probability": (plain.softmax(1) - silenced.softmax(1)).mean(0)}
    for measure, changes in right.items():
        stored = rows(db, "unit_effects", unit=unit, k=50, measure=measure)
        assert_near([row[f"{measure}_change"] for row in stored], [changes[row["output_id"]] for row in stored], 1e-2)
        assert stored[0]["output_id"] == changes.argmax()


def literal(run, source, layer, channel_axis, channel):
    """The source's activations, the layer's, the output, and the output with the channel set to 0."""
    seen = {}

    def keep(name):
        def hook(module, given, output):
            seen[name] = output if output.requires_grad else output.requires_grad_()
            return seen[name].clone()

        return hook

    with source.register_forward_hook(keep("source")), layer.register_forward_hook(keep("layer")):
        output = run()
    index = torch.tensor([channel])
    with torch.no_grad(), layer.register_forward_hook(lambda _, __, out: out.index_fill(channel_axis, index, 0)):
        return seen["source"], seen["layer"], output.detach(), run()


@pytest.mark.parametrize(
    ("name", "layer", "source"),
    [("resnet", "layer4", None), ("resnet", "layer3.1.conv2", "layer1"), ("vit", "blocks.2", "blocks.0")],
)
def test_vision_models(name, layer, source, gpt2, small_photos, tmp_path):
    torch.manual_seed(0)
    is_vit, db, unit = name == "vit", tmp_path / "actdb.duckdb", f"{layer}:7"
    if is_vit:
        model = timm.create_model("vit_tiny_patch16_224", depth=4).eval()
    else:
        model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    actdb.ingest_images(small_photos, model=model if is_vit else RESNET, layers=layer, db=db)
    tops = {pole: rows(db, "top_images", unit=unit, pole=pole) for pole in ("max", "min")}
    from_scan = stored_maps(db, unit, [row["image_key"] for row in tops["max"]])
    actdb.ingest_attributions(unit, source=source, model=model if is_vit else None, db=db)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    modules, changes, sums = [model.get_submodule(each) for each in (source or "layer3", layer)], [], []
    for pole, row in ((pole, row) for pole, found in tops.items() for row in found):
        pixels = transform(Image.open(small_photos / row["file_name"]).convert("RGB"))[None]
        read, made, output, silenced = literal(lambda pixels=pixels: model(pixels), *modules, 2 if is_vit else 1, 7)
        cells = made[0, 1:, 7] if is_vit else made[0, 7].flatten()
        [gradient] = torch.autograd.grad(getattr(cells, pole)(), read)
        shares = (gradient * read).detach()[0].sum(0 if is_vit else (1, 2))
        assert_near(stored_shares(db, unit, row["image_key"], pole, len(shares)), shares)
        if pole == "max":
            assert_near(from_scan[row["image_key"]], cells.detach(), 5e-3)
            changes.append((output[0], silenced[0]))
            sums.append((shares.sum().item(), row["value"]))
    assert_effects(db, unit, changes)
    [first] = rows(db, "weighted_inputs", unit=unit, k=1)
    assert (first["layer"], first["weight"]) == (source or "layer3", None)
    assert first["accounted"] == pytest.approx(np.divide(*np.sum(sums, 0)), abs=1e-3)


def test_gpt2(gpt2, tmp_path):
    db, unit, (tokenizer, model) = tmp_path / "actdb.duckdb", "mlp3:1605", plain("openai-community/gpt2")
    texts = ["I would not hesitate", "She would never hesitate to ask.", "They don't doubt it at all", "A red bus"]
    actdb.ingest_text(texts, layers="mlp3", maps=False, db=db)
    actdb.ingest_attributions(unit, source="mlp2", db=db)
    changes, modules = [], [model.transformer.h[block].mlp.act for block in (2, 3)]
    for row in rows(db, "top_passages", unit=unit):
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(row["text"])["input_ids"]]])
        read, made, output, _ = literal(lambda ids=ids: model(ids).logits, *modules, 2, 1605)
        tokens = made[0, 1:, 1605]
        [gradient] = torch.autograd.grad(tokens.max(), read)
        assert_near(stored_shares(db, unit, row["passage_key"], "max", 3072), (gradient * read).detach()[0, 1:].sum(0))
        assert_near(stored_maps(db, unit, [row["passage_key"]])[row["passage_key"]], tokens.detach(), 5e-3)
        kept = torch.ones_like(made)
        kept[0, 1:, 1605] = 0  # The start-of-text token is left as it is.
        with torch.no_grad(), modules[1].register_forward_hook(lambda _, __, out, kept=kept: out * kept):
            changes.append([each[0, 1 + tokens.argmax()] for each in (output, model(ids).logits)])
    assert_effects(db, unit, changes)
    [trial] = actdb.try_input(texts[0], unit, tmp_path / "text.png", db=db)
    assert (trial.max_value, trial.max_position) == (pytest.approx(3.63, abs=0.01), 3)
    assert rows(db, "top_passages", unit=unit)[trial.max_rank - 1]["text"] == texts[0]


def test_an_sae_as_the_source_and_as_the_unit(tiny_lm, tmp_path):
    from sae_lens import StandardSAE, StandardSAEConfig

    torch.manual_seed(0)
    db, (tokenizer, model) = tmp_path / "actdb.duckdb", plain(str(tiny_lm))
    sae = StandardSAE(StandardSAEConfig(128, 40))
    sae.save_model(tmp_path / "sae")
    common = {"model": tiny_lm, "context": 24, "db": db}
    actdb.ingest_text(documents(4), layers="mlp0", sae=tmp_path / "sae", allow_poor_fit=True, **common)
    actdb.ingest_text(documents(4), layers="mlp1", sae=None, **common)
    actdb.ingest_attributions("mlp1:3", source="sae", db=db)
    actdb.ingest_attributions("sae:5", db=db)
    modules = [model.transformer.h[block].mlp.act for block in (0, 1)]

    def passages(unit):
        for row in rows(db, "top_passages", unit=unit, k=50):
            ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(row["text"])["input_ids"]]])
            yield row["passage_key"], ids, *literal(lambda ids=ids: model(ids).logits, *modules, 2, 3)[:3]

    for key, _, read, made, _ in passages("mlp1:3"):
        [gradient] = torch.autograd.grad(made[0, 1:, 3].max(), read)
        right = (sae.encode(read[0, 1:]) * (gradient[0, 1:] @ sae.W_dec.T)).sum(0).detach()
        assert_near(stored_shares(db, "mlp1:3", key, "max", 40), right)
    changes = []
    for key, ids, read, _, output in passages("sae:5"):
        feature = sae.encode(read[0, 1:])[:, 5].detach()
        assert_near(
            stored_shares(db, "sae:5", key, "max", 128), (read[0, 1 + feature.argmax()] * sae.W_enc[:, 5]).detach()
        )
        part = torch.cat([torch.zeros(1), feature])[:, None] * sae.W_dec[5]
        with torch.no_grad(), modules[0].register_forward_hook(lambda _, __, out, part=part: out - part):
            changes.append([each[0, 1 + feature.argmax()] for each in (output, model(ids).logits)])
    assert_effects(db, "sae:5", changes)


def test_inception_by_gradient_gives_its_exact_figures_and_maps(small_photos, weights, tmp_path):
    db, unit = tmp_path / "actdb.duckdb", "mixed4e:831"
    actdb.ingest_images(small_photos, weights=weights, maps=False, db=db)
    keys = column(db, "SELECT image_key FROM images")
    assert not stored_maps(db, unit, keys)
    other = shutil.copyfile(db, tmp_path / "other.duckdb")
    actdb.ingest_attributions(unit, effects=False, db=db)
    actdb.ingest_attributions(unit, source="4d", effects=False, db=other)
    for key in keys:
        assert_near(*(stored_shares(each, unit, key, "max", 528) for each in (db, other)))
        assert_near(*(stored_maps(each, unit, keys)[key] for each in (db, other)), 1e-2)
    with pytest.raises(actdb.UserError, match="mixed5a does not feed"):
        actdb.ingest_attributions(unit, source="5a", db=db)
    actdb.ingest_attributions(unit, source="4c", top=3, effects=False, db=db)
    assert rows(
        db, "SELECT DISTINCT source_layer, count(DISTINCT (pole, image_key)) AS n FROM attributions GROUP BY 1"
    ) == [{"source_layer": "mixed4c", "n": 6}]

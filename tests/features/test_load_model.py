"""A scan's model, loaded again as a module, gives the values that the scan stored."""

import numpy as np
import pytest
import torch
from support import rows
from text_support import assert_stored, documents, plain

import actdb


def test_a_model_of_text_with_its_directions(tiny_lm, tmp_path):
    db, width = tmp_path / "actdb.duckdb", plain(str(tiny_lm))[1].config.hidden_size
    np.save(tmp_path / "probes.npy", np.random.default_rng(0).normal(size=(3, width)))
    actdb.ingest_text(
        documents(5), model=tiny_lm, layers="resid1", directions=tmp_path / "probes.npy", context=24, db=db
    )
    actdb.ingest_text(documents(5), model=tiny_lm, layers="mlp0", db=db)
    model = actdb.load_model(db=db)
    for layer in ("probes", "mlp0"):
        assert_stored(db, layer, lambda text, layer=layer: model(text)[layer].numpy())
    ids = torch.tensor([[1, 2, 3]])
    assert torch.allclose(model.module(ids).logits, plain(str(tiny_lm))[1](ids).logits, atol=1e-4)
    with pytest.raises(actdb.UserError, match="have 1 to 23"):
        model("ab " * 50)


def test_a_model_of_pictures_by_any_spelling_of_its_layers(coco_index, shared):
    model, photo = actdb.load_model(layers=["4e", "3a"], db=coco_index), min((shared / "coco" / "photos").iterdir())
    stored = rows(coco_index, "SELECT max_value FROM activations WHERE file_name = $n ORDER BY channel", n=photo.name)
    found = model(photo)
    assert (found["4e"].shape, found["3a"].shape) == ((196, 832), (784, 256))
    np.testing.assert_allclose(found["4e"].amax(0).numpy(), [row["max_value"] for row in stored], atol=1e-2)
    with pytest.raises(actdb.UserError, match="Cannot read"):
        model(shared / "README.md")

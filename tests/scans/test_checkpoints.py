"""Weights as training leaves them."""

import argparse
import collections
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from support import column
from torch import nn

import actdb

VALUES = "SELECT max_value FROM activations ORDER BY file_name, layer, channel"
TRAINED = tiny.Tiny(seed=5).state_dict()
BODY = {name: tensor for name, tensor in TRAINED.items() if not name.startswith("head")}


class Settings(dict):
    """As Lightning's AttributeDict."""


def under(prefix, tensors=TRAINED):
    return {prefix + name: tensor for name, tensor in tensors.items()}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return tiny.noise_folder(tmp_path_factory.mktemp("noise"), range(2))


@pytest.fixture(scope="module")
def right(pictures, tmp_path_factory):
    tiny.scan(
        pictures, db := tmp_path_factory.mktemp("right") / "index.duckdb", model=(tiny.Tiny(5), tiny.PREPROCESSING)
    )
    return column(db, VALUES)


def scan_with(saved, pictures, folder, **options):
    torch.save(saved, folder / "last.ckpt")
    tiny.scan(pictures, folder / "index.duckdb", weights=folder / "last.ckpt", **options)
    return column(folder / "index.duckdb", VALUES)


@pytest.mark.parametrize(
    "saved",
    [
        under("module."),
        {"epoch": 3, "model_state_dict": under("_orig_mod."), "ema": tiny.Tiny(6).state_dict()},
        {"net": under("module.backbone."), "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
        {
            "state_dict": under("model.") | {"loss.weight": torch.ones(3)},
            "hyper_parameters": Settings(args=argparse.Namespace(out=Path("runs")), best=np.float64(0.9)),
            "callbacks": collections.defaultdict(list, seen=[{1}]),
        },
        BODY,
        BODY | under("head.", nn.Linear(20, 7).state_dict()),
        BODY | under("head.", nn.Sequential(nn.Dropout(), nn.Linear(20, 3)).state_dict()),
    ],
)
def test_a_checkpoint_gives_its_models_values(saved, pictures, right, tmp_path):
    assert scan_with(saved, pictures, tmp_path) == right


@pytest.mark.parametrize(
    ("saved", "layer", "message"),
    [
        (BODY, "head", "head needs weights.* no head.weight in last.ckpt, whose 4 tensors have names such as first"),
        (BODY | under("head.", nn.Linear(20, 7).state_dict()), "head", r"head.weight is \[7, 20\] in last.ckpt"),
        ({k: v for k, v in TRAINED.items() if k != "first.bias"}, "second", "no first.bias"),
        (
            TRAINED | {"first.attention.weight": torch.ones(4)},
            "second",
            "has first.attention.weight, which this model lacks",
        ),
        (under("student.") | under("teacher."), "second", "more than one such model.*student. and under teacher."),
        ({"features.0.kernel": torch.ones(2)}, "second", "names such as features.0.kernel"),
    ],
)
def test_no_layer_is_scanned_with_weights_that_were_not_loaded(saved, layer, message, pictures, tmp_path):
    with pytest.raises(actdb.UserError, match=message):
        scan_with(saved, pictures, tmp_path, layers=[layer])
    assert not (tmp_path / "index.duckdb").exists()


def test_a_trainers_checkpoint_with_the_model_that_it_started_from(pictures, tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessorPil

    size = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32, "patch_size": 8}
    for seed, (name, blocks) in enumerate({"base": 2, "tuned": 2, "deeper": 3}.items()):
        torch.manual_seed(seed)
        config = ViTConfig(**size, num_hidden_layers=blocks, num_labels=2 + seed)
        ViTForImageClassification(config).save_pretrained(tmp_path / name)

    def scan(name, model, weights=None):
        weights = weights and tmp_path / weights / "model.safetensors"
        db = tmp_path / f"{name}.duckdb"
        actdb.ingest_images(pictures, model=tmp_path / model, weights=weights, layers="vit.layers.1", db=db)
        return column(db, VALUES)

    with pytest.raises(actdb.UserError, match="with --weights"):
        scan("bare", "tuned")
    for name in ("base", "tuned"):
        ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(tmp_path / name)
    assert scan("given", "base", "tuned") == scan("whole", "tuned")
    with pytest.raises(actdb.UserError, match="from another architecture"):
        scan("other", "base", "deeper")

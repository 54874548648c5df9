"""A scan holds the values of one model, known by what it computes, and only places that an experiment bears out."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import timm
import tiny
import torch
import transformers
from support import column, command, rows
from torch import nn
from torch.nn import functional

import actdb

GAIN = 1


class Amplified(tiny.Tiny):
    def forward(self, x):
        return super().forward(x * GAIN)


def hooked(hook, module="second"):
    model = tiny.Tiny()
    model.get_submodule(module).register_forward_hook(lambda module, given, output: hook(output))
    return model, tiny.PREPROCESSING


def without_channel(output):
    return output.index_fill(1, torch.tensor([2]), 0)


@pytest.mark.parametrize("pictures", [4, 8])
@pytest.mark.parametrize(
    "changed",
    [(lambda output: output * 0 + 7, "second"), (without_channel, "second"), (without_channel, "first")],
    ids=["constant", "channel", "earlier channel"],
)
def test_a_hook_makes_another_model(changed, pictures, tmp_path):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(4)), tmp_path / "index.duckdb"
    tiny.scan(folder, db)
    before = rows(db, "FROM activations ORDER BY ALL")
    tiny.noise_folder(folder, range(pictures))
    with pytest.raises(actdb.UserError, match="computes other values"):
        tiny.scan(folder, db, model=hooked(*changed))
    assert rows(db, "FROM activations ORDER BY ALL") == before
    assert tiny.scan(folder, db, model=hooked(*changed), scan="ablated").scanned == pictures
    assert tiny.scan(folder, db, model=hooked(*changed)).scan == "ablated"
    assert tiny.scan(folder, db, model=hooked(lambda output: None)).scan == "Tiny-noise", "a hook that only watches"


def test_a_global_that_the_model_reads_makes_another_model(tmp_path, monkeypatch):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(4)), tmp_path / "index.duckdb"
    tiny.scan(folder, db, model=(Amplified(), tiny.PREPROCESSING))
    monkeypatch.setitem(globals(), "GAIN", 100)
    with pytest.raises(actdb.UserError, match="computes other values"):
        tiny.scan(tiny.noise_folder(folder, range(8)), db, model=(Amplified(), tiny.PREPROCESSING))


@pytest.mark.parametrize(
    "noise",
    [
        lambda x: functional.dropout(x, 0.5),
        lambda x: x + 0.01 * torch.randn_like(x),
        lambda x: x * np.random.default_rng().random(),
        lambda x: x.flip(3) if torch.rand(()) < 0.3 else x,
    ],
    ids=["dropout", "noise", "another generator", "now and then"],
)
def test_a_random_model_is_refused(noise, tmp_path):
    class Noisy(tiny.Tiny):
        def forward(self, x):
            return super().forward(noise(x))

    torch.manual_seed(0)
    folder, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb"
    with pytest.raises(actdb.UserError, match="other values each time"):
        tiny.scan(folder, db, model=(Noisy(), tiny.PREPROCESSING))
    assert not db.exists()


def test_an_untrained_network_is_refused_but_its_layers_are_listed(tmp_path):
    folder, model = tiny.noise_folder(tmp_path / "noise", range(2)), "torchvision.models:resnet18"
    with pytest.raises(actdb.UserError, match=r"untrained network.*--weights"):
        actdb.ingest_images(folder, model=model, layers="layer1", db=tmp_path / "index.duckdb")
    assert "layer1" in str(actdb.list_layers(model))


def small_clip(folder, **options):
    torch.manual_seed(0)
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPVisionConfig(**size, image_size=32, patch_size=8)
    transformers.CLIPVisionModel(config).save_pretrained(folder, **options)
    processor = {"image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 32}, "crop_size": 32}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    [layer] = [row["layer"] for row in actdb.list_layers(str(folder)) if row["layer"].endswith("fc1")]
    return processor, layer


def test_equal_weights_with_other_preprocessing_share_no_graph(tmp_path):
    pictures, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb"
    for name, mean in (("dark", 0.1), ("light", 0.9)):
        processor, layer = small_clip(tmp_path / name)
        nested = {"image_processor": processor | {"image_mean": [mean] * 3}}
        (tmp_path / name / "processor_config.json").write_text(json.dumps(nested))
        actdb.ingest_images(pictures, model=str(tmp_path / name), layers=layer, db=db)
    means = [json.loads(text)["mean"][0] for text in column(db, "SELECT preprocessing FROM scans ORDER BY scan")]
    assert means == [0.1, 0.9]
    assert len(column(db, "SELECT DISTINCT sum(max_value) FROM activations GROUP BY scan")) == 2


def test_a_sharded_models_hash_is_the_sha256_of_its_shards(tmp_path):
    folder, db = tmp_path / "clip", tmp_path / "index.duckdb"
    _, layer = small_clip(folder, max_shard_size="10KB")
    shards = sorted(folder.glob("*.safetensors"))
    actdb.ingest_images(tiny.noise_folder(tmp_path / "noise", range(1)), model=str(folder), layers=layer, db=db)
    joined = hashlib.sha256(b"".join(shard.read_bytes() for shard in shards)).hexdigest()
    assert len(shards) > 1 and column(db, "SELECT weights_sha256 FROM scans") == [joined]


class Rearranged(nn.Module):
    def __init__(self, rearrange):
        super().__init__()
        self.patches, self.after, self.rearrange = nn.Conv2d(3, 6, 4, stride=4), nn.Identity(), rearrange

    def forward(self, x):
        return self.after(self.rearrange(self.patches(x)))


@pytest.mark.parametrize(
    "rearrange",
    [lambda x: x.flip(3), lambda x: x.roll(3, 2), lambda x: x.transpose(2, 3).flatten(2).transpose(1, 2)],
    ids=["flipped", "rolled", "tokens by column"],
)
def test_a_place_that_does_not_follow_a_moved_patch_is_not_stored(rearrange, tmp_path):
    torch.manual_seed(0)
    folder, db = tiny.noise_folder(tmp_path / "noise", range(3)), tmp_path / "index.duckdb"
    tiny.scan(folder, db, model=(Rearranged(rearrange), tiny.PREPROCESSING), layers=["patches", "after"])
    assert column(db, "SELECT centres FROM layers ORDER BY layer") == ["none", "exact"]
    placed, lost = (rows(db, "top_images", unit=f"{layer}:1") for layer in ("patches", "after"))
    assert [row["value"] for row in lost] == pytest.approx([row["value"] for row in placed])
    assert all(row["peak_x"] is not None for row in placed) and all(row["peak_x"] is None for row in lost)


def test_hieras_unrolled_tokens_get_no_place(tmp_path):
    torch.manual_seed(0)
    folder, db = tiny.noise_folder(tmp_path / "noise", range(1)), tmp_path / "index.duckdb"
    model = timm.create_model("hiera_tiny_224", stages=(1, 1, 1, 1), embed_dim=16)
    actdb.ingest_images(folder, model=model, layers=["patch_embed", "blocks.0", "blocks.1"], db=db)
    assert column(db, "SELECT centres FROM layers ORDER BY layer") == ["none", "none", "exact"]


def fails(error):
    def work(values):
        raise error

    return work


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda values: values + 0.01, "other values than the CPU"),
        (fails(NotImplementedError("No such operator here")), "No such operator"),
        (fails(torch.OutOfMemoryError()), "too little free memory"),
    ],
)
def test_auto_leaves_an_accelerator_that_fails_and_a_named_one_is_refused(work, cause, monkeypatch, capsys):
    """The choice alone, with no device. test_gpu.py does the same on a real one."""
    from actdb.ingest.devices import CheckedDevice

    monkeypatch.delenv("ACTDB_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)

    def checked(name, accelerated):
        return CheckedDevice(name, lambda device: np.copy if device.type == "cpu" else accelerated, np.array_equal)

    sound, auto = checked("auto", np.copy), checked("auto", work)
    assert sound(np.ones(2)).tolist() == auto(np.ones(2)).tolist() == [1, 1]
    assert (sound.device.type, auto.device.type) == ("cuda", "cpu")
    said = " ".join(capsys.readouterr().err.split())
    assert "goes on with the CPU" in said and cause in said
    with pytest.raises(actdb.UserError, match=cause):
        checked("cuda", work)(np.ones(2))


def test_verify_says_when_it_recomputed_nothing(tmp_path):
    folder, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb"
    tiny.scan(folder, db)
    shutil.rmtree(folder)
    said = command("verify", "--db", db).stdout
    assert "No value was recomputed" in said and "consistent" not in said


def test_every_layer_of_a_trained_vit_keeps_its_places():
    """Its middle layers make a few huge tokens, which change most wherever the patch is."""
    from actdb.ingest.models.experiments import with_tested_places
    from actdb.ingest.models.identity import identify
    from actdb.ingest.models.layers import survey
    from actdb.ingest.models.loading import load

    network = load(identify("google/vit-base-patch16-224"))
    layers = survey(network).choose([f"vit.layers.{block}{part}" for block in range(12) for part in ("", ".mlp")])
    assert not any(layer.is_misplaced for layer in with_tested_places(network, layers))

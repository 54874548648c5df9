"""Each ingest gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
import tiny
import torch
from bigram_support import CIRCUIT, save_model
from circuits_support import cats_and_cars
from support import column
from text_support import documents

import actdb

GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
pytestmark = pytest.mark.skipif(GPU is None, reason="needs a GPU")


def values(db, sql):
    return np.array([part.to_numpy() for part in actdb.open(db).query(sql).columns])


def assert_close(indexes, sql):
    """TF32 would be off by a hundred times more."""
    on_gpu, on_cpu = (values(db, sql) for db in indexes)
    assert on_cpu.size > 100
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=1e-5 * np.abs(on_cpu).max())


@pytest.fixture
def indexes(tmp_path, monkeypatch):
    monkeypatch.delenv("ACTDB_DEVICE")
    return {tmp_path / "gpu.duckdb": "auto", tmp_path / "cpu.duckdb": "cpu"}


def test_inception_its_shapes_and_its_attributions(shared, weights, indexes, tmp_path):
    cats_and_cars(shared, tmp_path / "photos")
    for db, device in indexes.items():
        actdb.ingest_images(tmp_path / "photos", weights=weights, layers=["3a", "4e"], device=device, db=db)
        actdb.ingest_shapes(device=device, db=db)
        actdb.ingest_attributions(["4e:245", "4e:600"], device=device, db=db)
    assert column(next(iter(indexes)), "SELECT runtime FROM scans") == [f"eager torch on {GPU}"] * 2
    assert_close(indexes, "SELECT max_value, min_value, mean_value FROM activations ORDER BY image_key, layer, channel")
    assert_close(indexes, "SELECT contribution FROM attributions ORDER BY image_key, channel, pole, source_channel")
    verdict = actdb.verify(sample=18, db=next(iter(indexes)))
    assert len(verdict.recomputed) == 2 and not verdict.problems


@pytest.mark.parametrize(("name", "layer"), [("resnet18", "layer3"), ("vit_tiny_patch16_224", "blocks.5")])
def test_other_models_over_several_batches(name, layer, indexes, tmp_path):
    import timm

    torch.manual_seed(0)
    model, folder = timm.create_model(name), tiny.noise_folder(tmp_path / "noise", range(150))
    (folder / "070.png").write_bytes(b"damaged")
    for db, device in indexes.items():
        assert actdb.ingest_images(folder, model=model, layers=layer, device=device, db=db).images == 149
    assert next(model.parameters()).is_cpu
    assert_close(indexes, "SELECT max_value, min_value, mean_value FROM activations ORDER BY file_name, channel")


@pytest.mark.skipif(GPU != "cuda", reason="needs CUDA")
def test_a_small_gpu_takes_smaller_batches_or_gives_way_to_the_cpu(weights, indexes, tmp_path):
    folder = tiny.noise_folder(tmp_path / "noise", range(150))

    def allow(megabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + megabytes * 1e6) / total)

    try:
        allow(300)  # A whole batch needs over twice this.
        for db, device in indexes.items():
            actdb.ingest_images(folder, weights=weights, device=device, db=db)
        allow(1)
        with pytest.raises(actdb.UserError, match="too little free memory"):
            actdb.ingest_images(folder, weights=weights, device="cuda", db=tmp_path / "full.duckdb")
        actdb.ingest_images(folder, weights=weights, db=tmp_path / "full.duckdb")
        assert column(tmp_path / "full.duckdb", "SELECT runtime FROM scans") == ["eager torch on cpu"]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_close(indexes, "SELECT max_value, min_value, mean_value FROM activations ORDER BY file_name, channel")


class WrongOffTheCpu(tiny.Tiny):
    def forward(self, x):
        return super().forward(x if x.is_cpu else x + 1)


def test_a_gpu_that_differs_gives_way_to_the_cpu(indexes, tmp_path):
    folder = tiny.noise_folder(tmp_path / "noise", range(20))
    for db, device in indexes.items():
        tiny.scan(folder, db, model=(WrongOffTheCpu(), tiny.PREPROCESSING), device=device)
    assert_close(indexes, "SELECT max_value, min_value FROM activations ORDER BY file_name, channel")
    with pytest.raises(actdb.UserError, match="other values than the CPU"):
        tiny.scan(folder, tmp_path / "named.duckdb", model=(WrongOffTheCpu(), tiny.PREPROCESSING), device=GPU)


def test_bigrams(indexes, tmp_path):
    settings = actdb.BigramSettings(str(save_model(tmp_path / "model")), **CIRCUIT)
    for db, device in indexes.items():
        actdb.ingest_bigrams(settings, device=device, db=db)
    assert column(next(iter(indexes)), "SELECT runtime FROM runs") == [f"torch on {GPU}"]
    order = "FROM bigrams ORDER BY neuron, first_id, second_id"
    assert np.array_equal(*(values(db, f"SELECT first_id, second_id {order}") for db in indexes))
    assert_close(indexes, f"SELECT margin, contribution, activation, logprob {order}")


class Features(torch.nn.Linear):
    def encode(self, vectors):
        return self(vectors).relu()


def test_text_with_an_sae(indexes, tiny_lm):
    torch.manual_seed(0)
    sae = Features(128, 40)
    for db, device in indexes.items():
        common = {"model": tiny_lm, "layers": "mlp1", "context": 24, "device": device, "db": db}
        actdb.ingest_text(documents(), **common)
        actdb.ingest_text(documents(), sae=sae, name="features", **common)
    assert set(column(next(iter(indexes)), "SELECT runtime FROM scans")) == {f"torch on {GPU}"}
    assert_close(
        indexes, "SELECT max_value, min_value, mean_value FROM text_activations ORDER BY passage_key, layer, channel"
    )

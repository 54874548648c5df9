"""Any model: values against a plain hook with the model's own preprocessing, and peaks against a planted patch."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import tiny
import torch
import transformers
from PIL import Image
from support import column, command, rows
from torch import nn

import actdb
from actdb.ingest.devices import true_float32
from actdb.ingest.models.building import EagerRun


def timm_model(name):
    model = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def hub_model(name, loader):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return loader.from_pretrained(name).eval(), lambda picture: processor(picture, return_tensors="pt").pixel_values[0]


def own_model(name):
    from torchvision import transforms as t

    normalise = t.Normalize(tiny.PREPROCESSING.mean, tiny.PREPROCESSING.std)
    return tiny.Tiny(), t.Compose([t.Resize(40), t.CenterCrop(32), t.ToTensor(), normalise])


def classifier(name):
    return hub_model(name, transformers.AutoModelForImageClassification)


# A model, how its users load it, a deep layer, and an early one whose cells see little.
MODELS = [
    ("timm/resnet18.a1_in1k", timm_model, "layer3.1.bn2", "layer1"),
    ("timm/resnet50.a1_in1k", timm_model, "layer3", "layer1"),
    ("microsoft/resnet-50", classifier, "resnet.encoder.stages.2", "resnet.embedder"),
    ("google/vit-base-patch16-224", classifier, "vit.layers.1", "vit.embeddings"),
    ("facebook/dinov2-small", lambda name: hub_model(name, transformers.AutoModel), "encoder.layer.2", "embeddings"),
    ("tiny:make", own_model, "second", "first"),
]


def hooked(model, layer, x):
    """The layer's output as (channels, rows, columns)."""
    outputs = []
    hook = model.get_submodule(layer).register_forward_hook(lambda _, __, y: outputs.append(y[0].clone()))
    with torch.no_grad(), hook:
        model(x[None])
    output = outputs[0]
    if output.ndim == 2:
        side = int((len(output) - 1) ** 0.5)
        output = output[1:].T.reshape(-1, side, side)
    return output.numpy()


def assert_stored(db, layer, file_name, grids):
    sql = "FROM activations WHERE layer = $layer AND file_name = $name ORDER BY channel"
    stored = actdb.open(db).query(sql, {"layer": layer, "name": file_name}).to_pydict()
    close = {"atol": 1e-4 * np.abs(grids).max(), "rtol": 0}
    np.testing.assert_allclose(stored["mean_value"], grids.mean((1, 2)), **close)
    for pole, extreme in (("max", grids.max((1, 2))), ("min", grids.min((1, 2)))):
        np.testing.assert_allclose(stored[f"{pole}_value"], extreme, **close)
        for grid, value, row, col in zip(grids, extreme, stored[f"{pole}_row"], stored[f"{pole}_col"], strict=True):
            np.testing.assert_allclose(grid if row is None else grid[row, col], value, **close)


@pytest.mark.parametrize(("name", "load", "deep", "early"), MODELS, ids=[model[0] for model in MODELS])
def test_a_model_matches_a_plain_hook_and_finds_a_planted_patch(tmp_path, name, load, deep, early):
    from skimage.data import chelsea

    folder, db = tmp_path / "pictures", tmp_path / "index.duckdb"
    folder.mkdir()
    Image.fromarray(chelsea()).save(folder / "cat.png")
    planted = Image.new("RGB", (900, 600), (124, 116, 104))
    planted.save(folder / "plain.png")
    planted.paste((255, 0, 0), (590, 190, 620, 220))
    planted.save(folder / "planted.png")
    actdb.ingest_images(folder, model=name, layers=[deep, early], db=db)

    model, transform = load(name)
    assert_stored(db, deep, "cat.png", hooked(model, deep, transform(Image.open(folder / "cat.png"))))
    assert rows(db, "SELECT DISTINCT centres, runtime FROM layers JOIN scans USING (scan)") == [
        {"centres": "exact", "runtime": "onnxruntime on cpu"}
    ]
    most_stirred = column(
        db,
        """SELECT channel FROM activations WHERE layer = $layer AND file_name <> 'cat.png' GROUP BY channel
        ORDER BY sum(max_value * if(file_name = 'planted.png', 1, -1)) DESC LIMIT 1""",
        layer=early,
    )[0]
    (peak,) = rows(db, "FROM top_images($unit) WHERE file_name = 'planted.png'", unit=f"{early}:{most_stirred}")
    assert abs(peak["peak_x"] - 605) <= 30 and abs(peak["peak_y"] - 205) <= 30


class Tokens(nn.Module):
    """Patches of 8 pixels, between a class token, registers and a last token that are all larger than any patch."""

    def __init__(self):
        super().__init__()
        self.patches, self.tokens, self.last = nn.Conv2d(3, 16, 8, 8), nn.Identity(), nn.Identity()

    def forward(self, x):
        grid = self.patches(x)
        self.last(grid.permute(0, 2, 3, 1))
        other = torch.full((x.shape[0], 1, 16), 1e4)
        tokens = torch.cat([other, grid.flatten(2).transpose(1, 2)], 1)
        return self.tokens(torch.cat([tokens[:, :1], -other, other, tokens[:, 1:], other], 1))


def scan_module(tmp_path, module, layers, preprocessing=tiny.PREPROCESSING):
    db = tmp_path / "index.duckdb"
    tiny.scan(
        tiny.noise_folder(tmp_path / "noise", range(3)), db, model=module, layers=layers, preprocessing=preprocessing
    )
    return db


@pytest.mark.parametrize("crop", [(32, 24), (128, 128)], ids=["oblong", "as many channels as rows"])
def test_tokens_and_channels_last_give_the_same_rows_as_the_convolution(tmp_path, crop):
    db = scan_module(tmp_path, Tokens(), ["patches", "tokens", "last"], actdb.Preprocessing(crop, crop))
    values = """SELECT COLUMNS('max|min'), round(mean_value, 3)
        FROM activations WHERE layer = $layer ORDER BY channel, image_key"""
    assert rows(db, values, layer="patches") == rows(db, values, layer="tokens") == rows(db, values, layer="last")
    assert rows(db, "SELECT DISTINCT centres, origin_x, stride_y, grid_cols FROM layers") == [
        {"centres": "exact", "origin_x": 4, "stride_y": 8, "grid_cols": crop[0] // 8}
    ]


def test_an_in_place_relu_leaves_the_negative_pole_and_a_vector_has_no_place(tmp_path):
    db = scan_module(tmp_path, tiny.Tiny(), ["first", "relu@1", "head"])
    lowest = {
        row["layer"]: row["low"] for row in rows(db, "SELECT layer, min(min_value) low FROM activations GROUP BY 1")
    }
    assert lowest["first"] < 0 and lowest["relu@1"] == 0
    assert column(db, "SELECT bool_and(max_value = min_value) FROM activations WHERE layer = 'head'") == [True]
    assert column(db, "SELECT DISTINCT peak_x FROM top_images('head:1')") == [None]
    assert actdb.open(db).sheet("top_images", {"unit": "head:1"}).width > 100


@pytest.mark.parametrize(
    ("layers", "message"),
    [(["relu"], "called 2 times.*relu@1 to relu@2"), (["secnd"], "Nearest: second"), ([], "Name a layer")],
)
def test_a_wrong_layer_says_what_is_right_and_leaves_no_file(tmp_path, layers, message):
    with pytest.raises(actdb.UserError, match=message):
        scan_module(tmp_path, tiny.Tiny(), layers)
    assert [path.name for path in tmp_path.iterdir()] == ["noise"]


def test_the_pass_stops_after_the_last_layer_wanted(tmp_path):
    class FailsAlone(nn.Module):
        def forward(self, x):
            assert len(x) == 2, "only the survey, with its two pictures, may get this far"
            return x

    db = scan_module(tmp_path, nn.Sequential(nn.Conv2d(3, 2, 3), FailsAlone()), ["0"])
    assert column(db, "SELECT count(*) FROM activations") == [6]


def test_a_model_that_branches_on_values_runs_eagerly_and_takes_each_pictures_own_branch(tmp_path):
    class Branching(nn.Module):
        def forward(self, x):
            return x * 0 + (1 if x.mean() > 2 else -1)

    folder, db = tmp_path / "pictures", tmp_path / "index.duckdb"
    folder.mkdir()
    for colour in ("black", "white"):
        Image.new("RGB", (40, 40), colour).save(folder / f"{colour}.png")
    tiny.scan(folder, db, model=(Branching(), tiny.PREPROCESSING), layers=["output"])
    assert column(db, "SELECT max_value FROM activations WHERE channel = 0 ORDER BY file_name") == [-1, 1]
    assert column(db, "SELECT runtime FROM scans") == ["eager torch on cpu"]


def test_a_model_that_cannot_be_exported_runs_eagerly_in_batches(tmp_path):
    class Unexportable(nn.Module):
        def forward(self, x):
            return torch.special.i0(x)

    db = scan_module(tmp_path, Unexportable(), ["output"])
    assert column(db, "SELECT runtime FROM scans") == ["eager torch on cpu"]
    x = own_model("")[1](tiny.noise_picture(2))
    assert_stored(db, "output", "002.png", torch.special.i0(x).numpy())


def test_nan_never_enters_a_ranking(tmp_path):
    class Root(nn.Module):
        def forward(self, x):
            return (x + 2).sqrt()

    folder, db = tmp_path / "pictures", tmp_path / "index.duckdb"
    folder.mkdir()
    picture = Image.new("RGB", (32, 32), "white")
    picture.save(folder / "fine.png")
    picture.putpixel((9, 9), (0, 0, 0))
    picture.save(folder / "nan.png")
    tiny.scan(folder, db, model=(Root(), actdb.Preprocessing(32, (32, 32))), layers=["output"])
    assert column(db, "SELECT file_name FROM top_images('output:0')") == ["fine.png"]
    assert column(db, "SELECT file_name || ': ' || reason FROM skipped_images") == [
        "nan.png: the model gave NaN or infinity in output"
    ]


def test_cells_that_cannot_be_derived_are_spaced_evenly_and_say_so(tmp_path):
    db = scan_module(tmp_path, nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(4)), ["1"])
    assert rows(db, "SELECT centres, origin_x, stride_x FROM layers") == [
        {"centres": "even", "origin_x": 4, "stride_x": 8}
    ]


@pytest.mark.parametrize(
    ("name", "layer", "channels", "grid", "centres"),
    [
        ("convnext_atto", "stages.2.blocks.0.mlp", 160, "14 x 14", "exact"),
        ("swin_tiny_patch4_window7_224", "layers.1", 192, "28 x 28", "even"),
        ("vit_small_patch14_reg4_dinov2", "blocks.0", 384, "8 x 8", "exact"),
        ("tf_efficientnet_b0", "blocks.2", 40, "28 x 28", "exact"),
    ],
)
def test_other_architectures_are_read_rightly(name, layer, channels, grid, centres):
    size = 112 if "dinov2" in name else 224
    model = timm.create_model(name, **({"img_size": size, "depth": 1} if "dinov2" in name else {}))
    layers = {
        row["layer"]: row for row in actdb.list_layers(model, preprocessing=actdb.Preprocessing(size, (size, size)))
    }
    assert [layers[layer][key] for key in ("channels", "grid", "centres")] == [channels, grid, centres]
    assert not [name for name in layers if name.endswith(("attn.q_norm", "attn.softmax"))]


def test_the_callers_module_is_left_as_it_was(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2)).train()
    scan_module(tmp_path, module, ["1"])
    assert module.training and module[1].num_batches_tracked == 0


def test_a_local_folder_works_and_code_in_one_is_never_run(tmp_path):
    folder = tmp_path / "model"
    config = transformers.ViTConfig(
        hidden_size=12, num_hidden_layers=1, num_attention_heads=2, image_size=32, patch_size=8
    )
    transformers.ViTModel(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    db = scan_module(tmp_path, folder, ["layernorm"], None)
    assert rows(db, "SELECT channels, grid_rows FROM layers") == [{"channels": 12, "grid_rows": 4}]

    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {"model_type": "homemade", "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}
    (folder / "config.json").write_text(json.dumps(remote))
    with pytest.raises(actdb.UserError, match="never runs a model's own code"):
        actdb.list_layers(folder)
    assert not (tmp_path / "ran").exists()


def test_the_layers_command_finds_a_factory_in_the_working_folder():
    listed = command("layers", "tiny:make", cwd=Path(tiny.__file__).parent).stdout
    assert ["second", "Conv2d", "20", "7", "x", "7", "exact"] in [line.split() for line in listed.splitlines()]


def test_tf32_is_off_while_a_model_runs_and_then_restored():
    before = torch.backends.cudnn.conv.fp32_precision
    with true_float32():
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before


def test_the_device_that_auto_means_can_be_set(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTDB_DEVICE", "CUDA:99")
    folder, db = tiny.noise_folder(tmp_path / "noise", range(2)), tmp_path / "index.duckdb"
    with pytest.raises(actdb.UserError, match=r"no device cuda:99 \(from ACTDB_DEVICE"):
        tiny.scan(folder, db)
    assert tiny.scan(folder, db, device="cpu").images == 2


def test_a_batch_that_does_not_fit_is_split():
    room, sizes = 3, []

    def tap(pixels):
        sizes.append(len(pixels))
        if len(pixels) > room:
            raise torch.OutOfMemoryError
        return pixels + 1, pixels * 2

    tap.to = lambda device: tap
    run, pixels = EagerRun(tap, torch.device("cpu")), np.arange(11)
    for _ in range(2):
        assert np.array_equal(run(pixels), [pixels + 1, pixels * 2])
    assert [size for size in sizes if size > room] == [11, 5]
    room = 0
    with pytest.raises(actdb.UserError, match="too little free memory"):
        run(pixels)

"""Models from torchvision and the hub, and families with preprocessing of their own."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from support import column, command

import actdb
from actdb.ingest.downloads import Download, fetch

SMALL = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 2}
SQUARE = {"height": 64, "width": 64}
COMMIT = "c" * 40


@contextmanager
def serving(answer):
    """`answer` is given a request's path and headers, and returns the status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self.path, self.headers)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "noise").mkdir()
    tiny.noise_picture(1, (90, 90)).save(folder / "1.png")
    return folder


def assert_scanned_as_hooked(db, module, layer, run, tolerance=1e-3):
    seen = []
    with module.eval().get_submodule(layer).register_forward_hook(lambda *call: seen.append(call[2])), torch.no_grad():
        run()
    right = seen[0][0].amax((1, 2)) if seen[0].ndim == 4 else seen[0][0, -16:].amax(0)
    assert right.abs().max() > 1e-3
    stored = column(db, "SELECT max_value FROM activations ORDER BY channel")
    np.testing.assert_allclose(stored, right, atol=tolerance * right.abs().max())


@pytest.mark.parametrize(
    ("family", "config", "processor", "layer"),
    [
        ("DINOv3ViT", SMALL | {"image_size": 64, "num_register_tokens": 2}, {"size": SQUARE}, "model.layer.1"),
        ("Siglip2Vision", SMALL | {"num_patches": 16}, {"max_num_patches": 16}, "encoder.layers.1"),
        (
            "EfficientNet",
            {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320},
            {"size": SQUARE, "rescale_offset": True},
            "embeddings",
        ),
        ("MobileViT", {"image_size": 64}, {"size": {"shortest_edge": 72}, "crop_size": SQUARE}, "conv_stem"),
    ],
)
def test_a_family_gets_its_own_preprocessing(family, config, processor, layer, pictures, tmp_path):
    import transformers

    torch.manual_seed(0)
    module = getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**config))
    name = f"{family.removesuffix('Vision')}ImageProcessor"
    processor = getattr(transformers, name if family == "DINOv3ViT" else f"{name}Pil")(**processor)
    for part in (module, processor):
        part.save_pretrained(tmp_path / "model")
    actdb.ingest_images(pictures, model=tmp_path / "model", layers=layer, db=(db := tmp_path / "index.duckdb"))
    inputs = processor(Image.open(pictures / "1.png"), return_tensors="pt")
    assert_scanned_as_hooked(db, module, layer, lambda: module(**inputs), 2e-2 if family == "DINOv3ViT" else 1e-3)
    assert column(db, "SELECT centres FROM layers") != ["none"]


def test_torchvisions_trained_weights_and_preprocessing(pictures, tmp_path, monkeypatch):
    from torchvision.models import ResNet18_Weights, resnet18

    torch.save((module := resnet18()).state_dict(), tmp_path / "served.pth")
    body, asked = (tmp_path / "served.pth").read_bytes(), []
    name = f"resnet18-{hashlib.sha256(body).hexdigest()[:8]}.pth"
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    with serving(lambda path, headers: (asked.append(path) or 200, {}, body)) as mirror:
        monkeypatch.setattr(ResNet18_Weights.DEFAULT.value, "url", f"{mirror}/models/{name}")
        monkeypatch.setenv("ACTDB_MIRROR", mirror)
        for _ in range(2):
            actdb.ingest_images(
                pictures, model="torchvision/resnet18", layers="layer2", db=(db := tmp_path / "a.duckdb")
            )
        assert actdb.verify(db=db).recomputed and asked == [f"/{name}"]
    pixels = ResNet18_Weights.DEFAULT.transforms()(Image.open(pictures / "1.png"))
    assert_scanned_as_hooked(db, module, "layer2", lambda: module(pixels[None]))
    with pytest.raises(actdb.UserError, match="Nearest: torchvision/resnet50"):
        actdb.list_layers("torchvision/resnet500")


def test_a_pinned_repository_of_only_bin_and_processor_config_and_a_gated_one(pictures, tmp_path, monkeypatch):
    from transformers import ViTConfig, ViTImageProcessorPil, ViTModel

    module = ViTModel(ViTConfig(**SMALL, image_size=64, architectures=["ViTModel"]))
    processor = ViTImageProcessorPil(size=SQUARE)
    torch.save(module.state_dict(), tmp_path / "weights.bin")
    files = {
        "config.json": module.config.to_json_string().encode(),
        "processor_config.json": json.dumps({"image_processor": processor.to_dict()}).encode(),
        "pytorch_model.bin": (tmp_path / "weights.bin").read_bytes(),
    }
    hashes = {name: hashlib.sha1(body).hexdigest() for name, body in files.items()}

    def hub(path, headers):
        path = path.partition("?")[0]
        if "/gated/" in path:
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if "v1" not in path and COMMIT not in path:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if "/tree/" in path:
            listed = [{"type": "file", "path": name, "size": len(files[name]), "oid": hashes[name]} for name in files]
            return 200, {}, json.dumps(listed).encode()
        if path.startswith("/api/"):
            about = {"id": "lab/vit", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return 200, {}, json.dumps(about).encode()
        name = path.rpartition("/")[2]
        return 200, {"X-Repo-Commit": COMMIT, "ETag": hashes[name]}, files[name]

    with serving(hub) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        scan = ["ingest", "images", pictures, "--layer", "layers.1", "--db", db := tmp_path / "index.duckdb", "--model"]
        assert "hf auth login" in command(*scan, "lab/gated", expect=1).stderr
        command(*scan, "lab/vit@v1")
    inputs = processor(Image.open(pictures / "1.png"), return_tensors="pt")
    assert_scanned_as_hooked(db, module, "layers.1", lambda: module(**inputs))


def test_a_download_that_breaks_goes_on_from_where_it_was(tmp_path, monkeypatch):
    body, starts = np.random.default_rng(0).bytes(7_000_000), []

    def breaking(path, headers):
        starts.append(start := int(headers["Range"].removeprefix("bytes=").removesuffix("-")))
        return 206, {"Content-Length": len(body) - start}, body[start : start + 2_000_000]

    with serving(breaking) as mirror:
        monkeypatch.delenv("ACTDB_MIRROR")
        path = fetch(Download(f"{mirror}/large.zip", hashlib.sha256(body).hexdigest(), "--photos", tmp_path))
    assert path.read_bytes() == body and list(tmp_path.iterdir()) == [path]
    assert starts == [0, 2_000_000, 4_000_000, 6_000_000]

"""Building a model in torch, with its own preprocessing."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.geometry import Preprocessing, Size
from actdb.ingest.models.checkpoints import Gaps, load_tensors
from actdb.ingest.models.folders import read_config
from actdb.ingest.models.inception import InceptionV1
from actdb.ingest.models.model import Model
from actdb.ingest.models.weight_files import read_tensors
from actdb.messages import say

INCEPTION_INPUT = Preprocessing(224, (224, 224), "bilinear", (117 / 255,) * 3, (1 / 255,) * 3, "nearest")


@dataclass(frozen=True)
class Network:
    module: nn.Module
    preprocessing: Preprocessing
    gaps: Gaps = field(default_factory=Gaps)

    def __call__(self, pixels: Tensor) -> Any:
        """Run on cropped pictures: bytes, shaped (batch, height, width, 3)."""
        mean, std = (
            torch.tensor([255 * value for value in values], device=pixels.device).view(1, -1, 1, 1)
            for values in (self.preprocessing.mean, self.preprocessing.std)
        )
        return self.module((pixels.permute(0, 3, 1, 2).contiguous().float() - mean) / std)

    def noise(self, count: int, seed: int = 0) -> Tensor:
        width, height = self.preprocessing.crop
        generator = torch.Generator().manual_seed(seed)
        return torch.randint(256, (count, height, width, 3), dtype=torch.uint8, generator=generator)


def load(model: Model) -> Network:
    if model.kind == "inception":
        assert model.weights
        inception = InceptionV1(lucent=model.name.endswith("lucent"))
        inception.load_published(read_tensors(model.weights), model.weights.name)
        return Network(inception.eval(), model.preprocessing or INCEPTION_INPUT)
    if model.kind == "python":
        assert model.preprocessing
        return Network(copy.deepcopy(model.module), model.preprocessing, model.gaps or Gaps())
    module, gaps = load_timm(model) if model.kind == "timm" else load_transformers(model), Gaps()
    if model.weights:
        tensors = read_tensors(model.weights)
        if model.kind == "transformers" and tensors.keys() != module.state_dict().keys():
            tensors = renamed_by_transformers(model, tensors)
        gaps = load_tensors(module, tensors, model.weights.name)
    preprocessing = model.preprocessing or (
        timm_preprocessing(module) if model.kind == "timm" else transformers_preprocessing(str(model.folder))
    )
    return Network(module.float().eval(), preprocessing, gaps)


def load_timm(model: Model) -> nn.Module:
    import timm

    try:
        return timm.create_model(f"local-dir:{model.folder}", pretrained=True)
    except Exception as error:
        raise UserError(f"timm cannot load {model.source}: {str(error).splitlines()[0][:300]}") from error


def transformers_class(model: Model) -> Any:
    import transformers

    assert model.folder
    config = read_config(model.folder / "config.json")
    if config["model_type"] not in transformers.CONFIG_MAPPING:
        raise UserError(
            f"transformers does not know {model.name}'s type, {config['model_type']}, and actdb never runs a model's "
            "own code from the hub. If you trust it, load it in a function and pass --model module:function."
        )
    transformers.logging.disable_progress_bar()
    # The class that the weights were saved from, so that no layer is left with random ones.
    saved_from = getattr(transformers, (config.get("architectures") or ["AutoModel"])[0], None)
    is_model_class = isinstance(saved_from, type) and issubclass(saved_from, transformers.PreTrainedModel)
    return saved_from if is_model_class else transformers.AutoModel


def load_transformers(model: Model) -> nn.Module:
    loader = transformers_class(model)
    try:
        module, report = loader.from_pretrained(
            model.folder, trust_remote_code=False, local_files_only=True, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:
        raise UserError(f"transformers cannot load {model.source}: {str(error).splitlines()[0][:300]}") from error
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise UserError(f"{model.source} lacks the weights {', '.join(missing[:3])}, which would be left random.")
    return getattr(module, "vision_model", module)


def renamed_by_transformers(model: Model, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """transformers saves a tensor under another name than it has in memory, and only its own loader knows which."""
    from transformers import AutoConfig

    if all(name.startswith("model.") for name in tensors):  # Lightning's usual name for it.
        tensors = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    config = AutoConfig.from_pretrained(model.folder, trust_remote_code=False, local_files_only=True)
    options = {"state_dict": dict(tensors), "ignore_mismatched_sizes": True, "output_loading_info": True}
    module, report = transformers_class(model).from_pretrained(None, config=config, dtype=torch.float32, **options)
    lacking = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    # Blocks that the model lacks must show as such. Other extras, such as a pooler, do no harm.
    extra = {name: torch.empty(0) for name in report["unexpected_keys"] if re.search(r"\.\d+\.", name)}
    return {name: tensor for name, tensor in module.state_dict().items() if name not in lacking} | extra or tensors


def own_preprocessing(module: nn.Module) -> Preprocessing:
    """For a module built in Python: what its library says, or else ImageNet's custom."""
    if hasattr(module, "pretrained_cfg"):
        return timm_preprocessing(module)
    if hasattr(module, "config") and (name := getattr(module, "name_or_path", None)):
        return transformers_preprocessing(name)
    say("No preprocessing was given, so using ImageNet's: resize to 256, crop 224, and its mean and deviation.")
    return Preprocessing()


def timm_preprocessing(module: nn.Module) -> Preprocessing:
    from timm.data import create_transform, resolve_model_data_config

    config = resolve_model_data_config(module)
    _, height, width = config["input_size"]
    size = int(width / config["crop_pct"]), int(height / config["crop_pct"])
    resize = size if config["crop_mode"] == "squash" else min(size)
    ours = Preprocessing(resize, (width, height), config["interpolation"], tuple(config["mean"]), tuple(config["std"]))
    return confirmed(ours, create_transform(**config))


def transformers_preprocessing(source: str) -> Preprocessing:
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(source, backend="pil", trust_remote_code=False)
    except OSError, ValueError:
        raise UserError(
            f"{source} has no image processor that transformers knows. If it is a Trainer's checkpoint, name the model "
            "that was fine-tuned with --model, and pass the checkpoint's model.safetensors with --weights."
        ) from None
    size, crop_size = dict(processor.size or {}), dict(getattr(processor, "crop_size", None) or {})
    resize: int | Size = size.get("shortest_edge") or (size.get("width", 1), size.get("height", 1))
    crop = (resize, resize) if isinstance(resize, int) else resize
    if getattr(processor, "do_center_crop", False) and crop_size:
        crop = crop_size["width"], crop_size["height"]
    elif isinstance(resize, int) and (share := getattr(processor, "crop_pct", None)):
        resize = int(resize / share) if resize < 384 else crop  # ConvNeXt's rule, which ResNets use too.
    normalised = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalised else (0.0, 1.0)
    mean, std = (tuple(np.broadcast_to(values, 3).tolist()) for values in (mean, std))
    ours = Preprocessing(resize, crop, Image.Resampling(processor.resample).name.lower(), mean, std, "transformers")
    return confirmed(ours, lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0])


def confirmed(ours: Preprocessing, theirs: Callable[[Image.Image], Tensor]) -> Preprocessing:
    """Peaks are mapped back through our description, so it must give exactly what the model's own code does."""
    network = Network(nn.Identity(), ours)
    for shape in ((301, 457, 3), (515, 333, 3)):
        picture = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        given = network(torch.from_numpy(np.array(ours.cropped(ours.resized(picture))))[None])[0]
        expected = theirs(picture)
        if given.shape != expected.shape or not torch.allclose(given, expected.float(), atol=1e-3):
            raise UserError(
                "This model's preprocessing is more than a resize, a central crop and a normalisation, so peaks could "
                "not be mapped back. Load it in a function that also returns an actdb.Preprocessing, and pass "
                "--model module:function."
            )
    return ours

"""Each library's own preprocessing, as a Preprocessing that is checked to give the same values."""

from collections.abc import Callable
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.geometry import Preprocessing, Size
from actdb.messages import say

TOLERANCE = 1e-3

Transform = Callable[[Image.Image], Tensor]


def own_preprocessing(module: nn.Module) -> Preprocessing:
    """For a module built in Python: what its library says, or else ImageNet's custom."""
    if hasattr(module, "pretrained_cfg"):
        return timm_preprocessing(module)
    if hasattr(module, "config") and (name := getattr(module, "name_or_path", None)):
        if is_bgr(processor := image_processor(name)):
            raise UserError(f"{name} takes its colours in the order BGR. Name it with --model, which allows for that.")
        return transformers_preprocessing(processor)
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


def torchvision_preprocessing(name: str) -> Preprocessing:
    from torchvision.models import get_model_weights

    theirs = get_model_weights(name.partition("/")[2]).DEFAULT.transforms()
    [resize], [crop] = theirs.resize_size, theirs.crop_size
    ours = Preprocessing(resize, (crop, crop), theirs.interpolation.value, tuple(theirs.mean), tuple(theirs.std))
    return confirmed(ours, theirs)


def image_processor(source: str) -> Any:
    from transformers import AutoImageProcessor

    try:
        return AutoImageProcessor.from_pretrained(source, backend="pil", trust_remote_code=False)
    except OSError, ValueError:
        raise UserError(
            f"{source} has no image processor that transformers knows. If it is a Trainer's checkpoint, name the model "
            "that was fine-tuned with --model, and pass the checkpoint's model.safetensors with --weights."
        ) from None


def is_bgr(processor: Any) -> bool:
    return bool(getattr(processor, "do_flip_channel_order", False))


def transformers_preprocessing(processor: Any) -> Preprocessing:
    def theirs(picture: Image.Image) -> Tensor:
        values: Tensor = processor(picture, return_tensors="pt")["pixel_values"][0]
        return values.flip(0) if is_bgr(processor) else values

    normalised = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalised else (0.0, 1.0)
    mean, std = (tuple(np.broadcast_to(values, 3).tolist()) for values in (mean, std))
    resample = Image.Resampling(processor.resample).name.lower()
    if patches := getattr(processor, "max_num_patches", None):  # NaFlex takes any shape, and a scan needs one grid.
        side = isqrt(patches) * processor.patch_size
        return Preprocessing(side, (side, side), resample, mean, std, "transformers")
    ours = Preprocessing(*resize_and_crop(processor), resample, mean, std, "transformers")
    # A processor with no Pillow version resizes in floating point, which differs by up to a level of grey.
    return confirmed(with_their_scale(ours, theirs), theirs, grey_levels=int(processor.backend != "pil"))


def resize_and_crop(processor: Any) -> tuple[int | Size, Size]:
    size, crop_size = dict(processor.size or {}), dict(getattr(processor, "crop_size", None) or {})
    resize: int | Size = size.get("shortest_edge") or (size.get("width", 1), size.get("height", 1))
    crop = (resize, resize) if isinstance(resize, int) else resize
    if getattr(processor, "do_center_crop", False) and crop_size:
        crop = crop_size["width"], crop_size["height"]
    elif isinstance(resize, int) and (share := getattr(processor, "crop_pct", None)):
        resize = int(resize / share) if resize < 384 else crop  # ConvNeXt's rule, which ResNets use too.
    return resize, crop


def with_their_scale(ours: Preprocessing, theirs: Transform) -> Preprocessing:
    """Some processors scale twice or with an offset, as EfficientNet's does. Black and white show the result."""
    flat = [Image.new("RGB", (300, 300), colour) for colour in ("black", "white")]
    black, white = (theirs(picture).double() for picture in flat)
    if black.ndim != 3 or all(is_same(ours, theirs, picture) for picture in flat):
        return ours
    black, white = (values[:, values.shape[1] // 2, values.shape[2] // 2] for values in (black, white))
    mean, std = ((values / (white - black)).round(decimals=6).tolist() for values in (-black, 1))
    return replace(ours, mean=tuple(mean), std=tuple(std))


def is_same(ours: Preprocessing, theirs: Transform, picture: Image.Image, grey_levels: int = 0) -> bool:
    given = ((np.asarray(ours.cropped(ours.resized(picture))) / 255 - ours.mean) / ours.std).transpose(2, 0, 1)
    expected, allowed = theirs(picture).numpy(), TOLERANCE + grey_levels / 255 / min(ours.std)
    return given.shape == expected.shape and np.allclose(given, expected, atol=allowed)


def confirmed(ours: Preprocessing, theirs: Transform, grey_levels: int = 0) -> Preprocessing:
    """Peaks are mapped back through our description, so it must give what the model's own code does."""
    for shape in ((301, 457, 3), (515, 333, 3)):
        picture = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        if not is_same(ours, theirs, picture, grey_levels):
            raise UserError(
                "This model's preprocessing is more than a resize, a central crop and a normalisation, so peaks could "
                "not be mapped back. Load it in a function that also returns an actdb.Preprocessing, and pass "
                "--model module:function."
            )
    return ours

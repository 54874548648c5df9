"""Building a model in torch, with its own preprocessing."""

import copy
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.geometry import Preprocessing
from actdb.ingest.models.checkpoints import Gaps, load_tensors
from actdb.ingest.models.folders import read_config
from actdb.ingest.models.inception import InceptionV1
from actdb.ingest.models.model import Model
from actdb.ingest.models.processors import (
    image_processor,
    is_bgr,
    timm_preprocessing,
    torchvision_preprocessing,
    transformers_preprocessing,
)
from actdb.ingest.models.weight_files import read_tensors

INCEPTION_INPUT = Preprocessing(224, (224, 224), "bilinear", (117 / 255,) * 3, (1 / 255,) * 3, "nearest")


@dataclass(frozen=True)
class Network:
    module: nn.Module
    preprocessing: Preprocessing
    gaps: Gaps = field(default_factory=Gaps)
    is_bgr: bool = False

    def __call__(self, pixels: Tensor) -> Any:
        """Run on cropped pictures: bytes, shaped (batch, height, width, 3)."""
        mean, std = (
            torch.tensor([255 * value for value in values], device=pixels.device).view(1, -1, 1, 1)
            for values in (self.preprocessing.mean, self.preprocessing.std)
        )
        values = (pixels.permute(0, 3, 1, 2).contiguous().float() - mean) / std
        return self.module(values.flip(1) if self.is_bgr else values)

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
    loader = {"timm": load_timm, "torchvision": load_torchvision, "transformers": load_transformers}[model.kind]
    module, gaps = loader(model), Gaps()
    if model.weights:
        tensors = read_tensors(model.weights)
        if model.kind == "transformers" and tensors.keys() != module.state_dict().keys():
            tensors = renamed_by_transformers(model, tensors)
        gaps = load_tensors(module, tensors, model.weights.name)
    processor = image_processor(str(model.folder)) if model.kind == "transformers" and not model.preprocessing else None
    if model.preprocessing:
        preprocessing = model.preprocessing
    elif processor:
        preprocessing = transformers_preprocessing(processor)
    else:
        preprocessing = timm_preprocessing(module) if model.kind == "timm" else torchvision_preprocessing(model.name)
    return Network(module.float().eval(), preprocessing, gaps, is_bgr(processor))


def load_torchvision(model: Model) -> nn.Module:
    from torchvision.models import get_model

    if model.weights and model.name.endswith(("googlenet", "inception_v3")):
        raise UserError(
            f"A weights file does not say whether {model.name} was trained with transform_input. "
            "Build it in a function, and pass --model module:function."
        )
    try:
        # Named weights also set what the builder must be told, such as GoogLeNet's own normalisation.
        return get_model(model.name.partition("/")[2], weights=None if model.weights else "DEFAULT")
    except Exception as error:
        raise UserError(f"torchvision cannot load {model.name}: {str(error).splitlines()[0][:300]}") from error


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
    tower = getattr(module, "vision_model", module)
    if tower.config.model_type == "siglip2_vision_model":
        tower.register_forward_pre_hook(as_patches)
    return tower


def as_patches(tower: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """SigLIP 2's NaFlex models take a row of patches, a mask of those that are real, and the shape of their grid."""
    side = tower.config.patch_size  # type: ignore[union-attr]
    grid = inputs[0].unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 3, 5, 1)
    patches = grid.flatten(3).flatten(1, 2)
    shapes = torch.tensor([list(grid.shape[1:3])] * len(grid), device=grid.device)
    return patches, patches.new_ones(patches.shape[:2], dtype=torch.int32), shapes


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

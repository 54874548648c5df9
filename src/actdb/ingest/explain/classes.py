"""The classes that a vision model gives scores to."""

from pathlib import Path
from typing import Any

from torch import nn

from actdb.ingest.labels.synsets import synset_names
from actdb.ingest.models.model import Model
from actdb.ingest.models.weight_files import read_tensors

IMAGENET_CLASSES = 1000
CLASSIFIER = "softmax2_pre_activation_matmul"


def inception_classifier(model: Model) -> nn.Module:
    """Of its 1,008 outputs, the first and the last seven stand for nothing. Some weights files lack it."""
    assert model.weights
    tensors = read_tensors(model.weights)
    if f"{CLASSIFIER}.weight" not in tensors:
        return nn.Identity()
    linear = nn.Linear(1024, IMAGENET_CLASSES).requires_grad_(False)
    for name, own in linear.named_parameters():
        own.copy_(tensors[f"{CLASSIFIER}.{name}"][1 : 1 + IMAGENET_CLASSES])
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), linear)


def class_names(model: Model, module: Any, count: int) -> list[str]:
    """A model that does not say is taken to have ImageNet's classes only if it is a published one with a thousand."""
    own = getattr(getattr(module, "config", None), "id2label", None) or {}
    own = own or dict(enumerate(getattr(module, "pretrained_cfg", {}).get("label_names") or ()))
    if len(own) == count and not model.weights:
        return [str(own[number]).partition(",")[0] for number in range(count)]
    if count == IMAGENET_CLASSES and (model.kind == "inception" or (model.kind != "python" and not model.weights)):
        lines = (Path(__file__).parent / "inception-classes.txt").read_text(encoding="utf-8").splitlines()
        synsets = " ".join(line for line in lines if not line.startswith("#")).split()
        names = synset_names(dict.fromkeys(synsets))
        return [names[synset] for synset in (synsets if model.kind == "inception" else sorted(synsets))]
    return [f"output {number}" for number in range(count)]

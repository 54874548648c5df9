"""A scan's model as a module, which runs one input in plain torch and gives each layer as (positions, channels)."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from actdb.archives import Unreadable
from actdb.errors import UserError
from actdb.ingest.bases.basis import Basis
from actdb.ingest.devices import true_float32
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import load_tokenizer
from actdb.ingest.models.layers import survey
from actdb.ingest.models.loading import load
from actdb.ingest.models.model import Model
from actdb.ingest.models.tap import Tap
from actdb.ingest.recorder import Recorder
from actdb.ingest.text.network import TextNetwork
from actdb.ingest.text.passages import Cutter
from actdb.layer_names import text_layer
from actdb.pictures import FULL_RANGE, UnknownRange, open_picture, upright_rgb


class ScanModel(nn.Module):
    module: nn.Module

    def __init__(self, layers: Sequence[str], bases: Sequence[Basis], own_name: Callable[[str], str]) -> None:
        super().__init__()
        sources = {basis.name: basis.source for basis in bases}
        self.names = {name: name if name in sources else own_name(name) for name in layers}
        self.sources = list(dict.fromkeys(sources.get(name, name) for name in self.names.values()))
        self.recorder = Recorder([], bases)

    def values(self, batch: Tensor, tap: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, Tensor]:
        with true_float32():
            tapped = tap(batch.to(next(self.module.parameters(), batch).device))
            return {name: self.recorder.values(own, tapped)[0] for name, own in self.names.items()}


class PictureModel(ScanModel):
    def __init__(self, scan: dict[str, Any], model: Model, layers: Sequence[str], bases: Sequence[Basis]) -> None:
        super().__init__(layers, bases, model.layer_name)
        network = load(model)
        self.module, self.preprocessing, self.white = network.module, network.preprocessing, scan["white"] or FULL_RANGE
        self.tap = Tap(network, survey(network).choose(self.sources), "vectors")

    def seen(self, picture: str | os.PathLike[str] | Image.Image) -> dict[str, Any]:
        try:
            opened = (
                picture if isinstance(picture, Image.Image) else open_picture(Path(picture).expanduser().read_bytes())
            )
            upright = upright_rgb(opened, self.white)[0]
        except (OSError, Unreadable, UnknownRange) as error:
            raise UserError(f"Cannot read {picture}: {getattr(error, 'strerror', None) or error}.") from None
        return {"picture": self.preprocessing.cropped(self.preprocessing.resized(upright))}

    def forward(self, picture: str | os.PathLike[str] | Image.Image) -> dict[str, Tensor]:
        pixels = torch.tensor(np.asarray(self.seen(picture)["picture"]))
        return self.values(pixels[None], lambda batch: dict(zip(self.sources, self.tap(batch), strict=True)))


class TextModel(ScanModel):
    def __init__(self, scan: dict[str, Any], model: Checkpoint, layers: Sequence[str], bases: Sequence[Basis]) -> None:
        super().__init__(layers, bases, text_layer)
        used, tokenizer = json.loads(scan["preprocessing"]), load_tokenizer(model)
        self.prefix = [tokenizer.bos_token_id] * used["bos"]
        self.cutter = Cutter(tokenizer, used["context"] - used["bos"])
        self.network = TextNetwork(model, self.sources, used["precision"])
        self.network.require_response(scan["response"])
        self.module = self.network.model

    def seen(self, text: str) -> dict[str, Any]:
        tokens = self.cutter.tokens(text)
        return {"text": text, "token_starts": tokens.starts, "token_ends": tokens.ends}

    def forward(self, text: str) -> dict[str, Tensor]:
        ids, skipped = self.cutter.tokens(text).ids, len(self.prefix)
        if not 0 < len(ids) <= self.cutter.most:
            raise UserError(f"This text has {len(ids):,} tokens, and the scan's passages have 1 to {self.cutter.most}.")
        batch = torch.tensor([self.prefix + ids])
        return self.values(batch, lambda ids: {name: each[:, skipped:] for name, each in self.network(ids).items()})

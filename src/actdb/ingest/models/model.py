"""A vision model that has been found and hashed, and that has yet to be loaded."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from actdb.geometry import Preprocessing
from actdb.ingest.downloads import INCEPTION5H
from actdb.ingest.models.response import Response
from actdb.layer_names import inception_layers, spellings_of

INCEPTIONS = ("inceptionv1", "inceptionv1-lucent")
FACTORY = re.compile(r"[\w.]+:\w+")


@dataclass(frozen=True)
class Model:
    """A model that has yet to be loaded, unless it came as Python code.

    `files_fingerprint` stands for its weights, code and preprocessing. `response` is what it computes, if known.
    """

    name: str
    kind: Literal["inception", "timm", "torchvision", "transformers", "python"]
    source: str | None
    weights_sha256: str
    files_fingerprint: str
    weights: Path | None = None
    folder: Path | None = None
    preprocessing: Preprocessing | None = None
    module: Any = field(default=None, compare=False, repr=False)
    response: Response | None = field(default=None, compare=False, repr=False)
    gaps: Any = field(default=None, compare=False, repr=False)  # What `weights` did not supply to `module`.

    @property
    def is_inception5h(self) -> bool | None:
        return self.weights_sha256 == INCEPTION5H.sha256 if self.kind == "inception" else None

    def layer_name(self, given: str) -> str:
        if self.kind != "inception":
            return given.strip()
        typed = given.strip().lower()
        return next((name for name in inception_layers() if typed in spellings_of(name)), typed)

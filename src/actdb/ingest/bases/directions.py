"""A matrix with a row for each direction, such as the weights of some probes, with any biases and names."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.files import read_text
from actdb.ingest.bases.basis import Basis, tensors_sha256
from actdb.ingest.models.weight_files import read_file

MATRIX_KEYS = ("directions", "weight", "weights")
BIAS_KEYS = ("biases", "bias")
NAMES_BYTES = 50_000_000
LONGEST_NAME = 200


class Projection(nn.Module):
    def __init__(self, directions: Tensor, biases: Tensor) -> None:
        super().__init__()
        self.directions, self.biases = (nn.Parameter(tensor, requires_grad=False) for tensor in (directions, biases))

    def encode(self, vectors: Tensor) -> Tensor:
        return nn.functional.linear(vectors, self.directions, self.biases)


def load_directions(given: Any) -> Basis:
    """`given` is a file, a matrix, or a dict of directions, biases and names."""
    path = Path(given).expanduser().resolve() if isinstance(given, str | os.PathLike) else None
    held, what = (read_directions(path), path.name) if path else (given, "directions")
    held = held.state_dict() if isinstance(held, nn.Module) else held
    parts = dict(held) if isinstance(held, Mapping) else {"directions": held}
    names = [" ".join(str(name).split())[:LONGEST_NAME] for name in parts.pop("names", ())]
    biases = next((parts.pop(key) for key in BIAS_KEYS if key in parts), None)
    keys = [key for key in MATRIX_KEYS if key in parts] or list(parts)
    if len(keys) != 1:
        raise UserError(f"{what} holds {', '.join(map(str, parts)) or 'nothing'}. Call the matrix 'directions'.")
    matrix = torch.atleast_2d(numbers(parts[keys[0]], what))
    if matrix.ndim != 2 or not matrix.numel():
        raise UserError(f"{what} has the shape {list(matrix.shape)}. It needs a row for each direction.")
    biases = torch.zeros(len(matrix)) if biases is None else numbers(biases, what).flatten()
    for kind, count in (("biases", len(biases)), ("names", len(names) or len(matrix))):
        if count != len(matrix):
            raise UserError(f"{what} has {len(matrix):,} directions, one in each row, but {count:,} {kind}.")
    return Basis(
        "directions",
        path.stem if path else "directions",
        str(path) if path else None,
        tensors_sha256({"directions": matrix, "biases": biases}),
        Projection(matrix, biases),
        reads=matrix.shape[1],
        units=len(matrix),
        directions=matrix,
        unit_names=names,
    )


def numbers(values: Any, what: str) -> Tensor:
    try:
        tensor = torch.as_tensor(values).detach().to("cpu", torch.float32, copy=True).contiguous()
    except TypeError, ValueError, RuntimeError:
        raise UserError(f"{what} does not hold an array of numbers.") from None
    if not tensor.isfinite().all():
        raise UserError(f"{what} holds NaN or infinity.")
    return tensor


def read_directions(path: Path) -> dict[str, Any]:
    """Files beside it, STEM.biases.npy and STEM.names.txt, supply what its own format has no room for."""
    if not path.is_file():
        raise UserError(f"There is no file of directions at {path}.")
    try:
        held = np.load(path) if path.suffix.lower() in (".npy", ".npz") else read_file(path)
        parts = dict(held) if isinstance(held, Mapping) else {"directions": held}
        if path.suffix.lower() == ".safetensors":
            from safetensors import safe_open

            with safe_open(path, "pt") as file:
                parts["names"] = json.loads((file.metadata() or {}).get("names", "[]"))
        if (biases := path.with_suffix(".biases.npy")).exists():
            parts["biases"] = np.load(biases)
    except Exception:  # Each format fails in its own way.
        raise UserError(
            f"{path.name} is not a .npy, .npz, .safetensors or .pt of plain arrays. If it holds pickled code, actdb "
            "will not run it: save the matrix itself."
        ) from None
    if (names := path.with_suffix(".names.txt")).exists():
        parts["names"] = [line for line in read_text(names, NAMES_BYTES).splitlines() if line.strip()]
    return parts

"""Tensors as the Parquet tables of a part, and the tables that describe a model."""

import json
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from actdb.ingest.models.tokens import token_text
from actdb.ingest.parts import Part, parquet
from actdb.version import VERSION

if TYPE_CHECKING:
    from actdb.ingest.bigrams.model import LanguageModel

KERNEL_POSITION = 500


def table(**columns: Any) -> bytes:
    """A matrix becomes a column of lists."""
    return parquet(pa.table({name: column(values) for name, values in columns.items()}), row_group_size=8192)


def column(values: Any) -> pa.Array:
    if not hasattr(values, "numpy"):
        return pa.array(values)
    flat = pa.array(values.reshape(-1).numpy(), from_pandas=True)  # NaN becomes NULL.
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def files_by_table(parts: list[Part]) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for part in parts:
        for name, path in part.files.items():
            files[name].append(path)
    return dict(files)


def model_tables(model: LanguageModel) -> dict[str, bytes]:
    layer, tokens = model.layer_zero, model.vocabulary
    position = min(KERNEL_POSITION, len(layer.positions) - 1)
    return {
        "language_models": table(
            name=[model.name],
            weights_sha256=[model.weights_sha256],
            tokens=[len(tokens)],
            neurons=[len(layer.neuron_weights)],
        ),
        "tokens": table(token_id=range(len(tokens)), bytes=tokens, text=[token_text(raw) for raw in tokens]),
        "head_kernels": table(
            head=range(layer.heads),
            same_token=layer.same_token_attention(position),
            kernel=layer.positional_kernels(position),
        ),
    }


def versions() -> str:
    libraries = {name: version(name) for name in ("torch", "transformer-lens", "transformers")}
    return json.dumps({"actdb": VERSION, **libraries})

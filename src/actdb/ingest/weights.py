"""Copying a model's weights into the index."""

import os
from typing import TYPE_CHECKING, Any

from actdb.errors import UserError
from actdb.index.connection import Connection, index_path
from actdb.index.lock import exclusive
from actdb.index.reading import reading
from actdb.index.resolver import find_scan
from actdb.index.rows import insert_row, insert_table, new_ids
from actdb.index.weights import stored_connections
from actdb.index.writing import writing
from actdb.ingest.known_models import model_of_scan
from actdb.ingest.models.model import INCEPTIONS, Model
from actdb.messages import say

if TYPE_CHECKING:
    from actdb.ingest.models.wiring import Convolution


def ingest_weights(
    *, scan: str | None = None, weights: str | os.PathLike[str] | None = None, db: str | os.PathLike[str] | None = None
) -> int:
    """Store every weight of a scan's InceptionV1, and return how many pairs of channels they join.

    `weights` is needed only if the file has moved since the scan.
    """
    path = index_path(db)
    with exclusive(path):
        with reading(path) as connection:
            chosen = find_scan(connection, scan)
            held = stored_connections(connection, chosen["model_fingerprint"])
        require_inception(chosen)
        if held:
            if weights:
                inception_of(chosen, weights)  # Other weights must not seem to have been taken.
            say(f"Nothing to do: {path.name} already has the weights of {chosen['name']}.")
            return held
        model = inception_of(chosen, weights)
        from actdb.ingest.models.wiring import convolutions

        found = convolutions(model)
        with writing(path) as connection:
            for convolution in found:
                add_convolution(connection, chosen["model_fingerprint"], convolution)
            held = stored_connections(connection, chosen["model_fingerprint"])
    say(f"Stored {held:,} connections of {model.name}. They serve {chosen['name']} and every scan of the same model.")
    return held


def require_inception(scan: dict[str, Any]) -> None:
    if scan["is_inception5h"] is None:
        raise UserError(
            f"The scan {scan['name']} is of {scan['model']}, and actdb has connections only for InceptionV1. In other "
            "models, norms, skip connections or attention lie between layers, so no one weight joins two channels."
        )


def inception_of(scan: dict[str, Any], weights: str | os.PathLike[str] | None) -> Model:
    """The only download that this can start is inception5h, whose address and hash are actdb's own."""
    return model_of_scan(scan, weights=weights, download=scan["model_source"] in INCEPTIONS)


def add_convolution(connection: Connection, model_fingerprint: str, convolution: Convolution) -> None:
    import numpy as np
    import pyarrow as pa

    channels, sources, size, _ = convolution.kernels.shape
    convolution_id = new_ids(connection)
    described = ("module", "layer", "branch", "first_channel", "source_layer", "through")
    row = {name: getattr(convolution, name) for name in described} | {
        "convolution_id": convolution_id,
        "model_fingerprint": model_fingerprint,
        "channels": channels,
        "source_channels": sources,
        "kernel_size": size,
        "biases": convolution.biases.tolist(),
    }
    insert_row(connection, "convolutions", row)
    channel, source = np.indices((channels, sources), np.int16).reshape(2, -1)
    columns = {
        "convolution_id": np.full(len(channel), convolution_id, np.int32),
        "channel": channel + convolution.first_channel,
        "source_channel": source,
        "weight": convolution.weights.ravel(),
    }
    if size > 1:
        columns["kernel"] = pa.FixedSizeListArray.from_arrays(convolution.kernels.ravel(), size * size)
    insert_table(connection, "weights", pa.table(columns))

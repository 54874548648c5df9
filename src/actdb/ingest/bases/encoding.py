"""Giving a layer's vectors to an SAE or to directions, as they were given in training."""

import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.ingest.bases.basis import Basis
from actdb.layer_names import is_residual


def as_trained(basis: Basis, layer: str, vectors: Tensor) -> Tensor:
    """Centring a model's writing weights, as TransformerLens can, takes each residual vector's mean off."""
    return vectors - vectors.mean(-1, keepdim=True) if basis.is_centred and is_residual(layer) else vectors


def encoded(basis: Basis, vectors: Tensor) -> Tensor:
    """(positions, channels) to (positions, units)."""
    if basis.reads not in (None, vectors.shape[1]):
        turned = " Each direction must be a row." * (basis.kind == "directions" and basis.units == vectors.shape[1])
        raise UserError(
            f"{basis.name} reads {basis.reads:,} channels, and {basis.source} has {vectors.shape[1]:,} here.{turned}"
        )
    own = next(basis.coder.parameters(), vectors) if isinstance(basis.coder, nn.Module) else vectors
    try:
        units = basis.coder.encode(as_trained(basis, basis.source, vectors).to(own))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # It may be the user's own code.
        cause = str(error).partition("\n")[0][:300]
        raise UserError(f"{basis.name} fails on {basis.source}, of {vectors.shape[1]:,} channels: {cause}") from error
    if hasattr(units, "top_indices"):  # sparsify's.
        units = torch.zeros_like(units.pre_acts).scatter(1, units.top_indices, units.top_acts)
    units = torch.as_tensor(units).to_dense().float() if hasattr(units, "shape") else None
    if units is None or units.ndim != 2 or len(units) != len(vectors):
        raise UserError(f"The encode of {basis.name} must give one array, with a row for each vector that it is given.")
    return units

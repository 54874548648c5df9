"""Whether an SAE is being fed what it was trained on. If not, it gives wrong values and no error."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from actdb.errors import UserError
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.choice import GO_ON
from actdb.ingest.bases.encoding import as_trained, encoded
from actdb.layer_names import is_residual
from actdb.messages import say

LEAST_EXPLAINED = 0.2  # Of the variance. The poorest of GPT-2's published SAEs explains 0.22.
CLEARLY_LESS = 0.9  # Of an error.
STRETCH = 512  # Vectors encoded at once.


def measure(basis: Basis, sample: Mapping[str, Tensor], allow_poor_fit: bool) -> float | None:
    """Learn its width, and return the variance that it explains. `sample` has each layer as (positions, channels)."""
    vectors = sample[basis.source]
    basis.units = encoded(basis, vectors[:1]).shape[1]
    if basis.directions is not None and len(basis.directions) != basis.units:
        basis.directions = None
    if basis.kind != "sae":
        return None
    active = sum(int(encoded(basis, stretch).count_nonzero()) for stretch in vectors.split(STRETCH)) / len(vectors)
    explained = variance_explained(basis, sample)
    measured = (
        "cannot be checked, as it has no decode or no target"
        if explained is None
        else f"explains {explained:.0%} of the variance"
    )
    say(
        f"On a sample, {basis.name} has {active:,.1f} of its {basis.units:,} features active at a time, and {measured}."
    )
    if explained is None or allow_poor_fit:
        return explained
    if not basis.is_centred and is_residual(basis.source):
        centred = variance_explained(replace(basis, is_centred=True), sample) or 0
        if centred > LEAST_EXPLAINED and 1 - centred < CLEARLY_LESS * (1 - explained):
            raise UserError(
                f"{basis.name} explains {centred:.0%} once each vector's mean is taken off, so it was trained on a "
                "centred residual stream, which its folder does not say. Name its release, as --sae RELEASE:ID, or set "
                f'"model_from_pretrained_kwargs": {{"center_writing_weights": true}} in its cfg.json. {GO_ON}'
            )
    if not explained >= LEAST_EXPLAINED:
        raise UserError(
            f"{basis.name} reconstructs {basis.target} so badly that its features would mean little. The likely causes "
            "are another model or layer than it was trained on, inputs that were centred or rescaled in training, a "
            f"longer context or another rule for the start-of-text token, or too little training. {GO_ON}"
        )
    return explained


def variance_explained(basis: Basis, sample: Mapping[str, Tensor]) -> float | None:
    if basis.target not in sample or not callable(getattr(basis.coder, "decode", None)):
        return None
    wanted = as_trained(basis, basis.target, sample[basis.target])
    rebuilt = torch.cat([reconstruction(basis, stretch) for stretch in sample[basis.source].split(STRETCH)])
    if rebuilt.shape != wanted.shape:
        raise UserError(
            f"{basis.name} gives {rebuilt.shape[1]:,} channels, and {basis.target} has {wanted.shape[1]:,}."
        )
    return float(1 - (rebuilt - wanted).square().sum() / (wanted - wanted.mean(0)).square().sum())


def reconstruction(basis: Basis, vectors: Tensor) -> Tensor:
    coder = basis.coder
    if not hasattr(coder, "cfg"):
        return torch.as_tensor(coder.decode(encoded(basis, vectors))).cpu().float()
    # The libraries' own forward passes include any skip connection, and undo any normalisation.
    rebuilt = coder(as_trained(basis, basis.source, vectors).to(next(coder.parameters())))
    return (rebuilt[0] if isinstance(rebuilt, tuple) else rebuilt).cpu().float()

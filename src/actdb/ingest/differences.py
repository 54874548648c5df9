"""Comparing what the index holds of a layer in one input with values that were worked out again."""

from typing import Any

import numpy as np

from actdb.ingest.recording import LEVELS

TOLERANCE = 2e-4  # Of the layer's largest value in that input.


def differences(values: np.ndarray, stored: dict[str, Any], tolerance: float = TOLERANCE) -> str:
    """`values` is channels by positions. A place is right if the extreme is there, since rounding settles near ties."""
    if len(values) != len(stored["max_value"]):
        return "number of channels"
    extremes = {"max": values.max(1), "min": values.min(1), "mean": values.mean(1)}
    comparisons = {name: (right, stored[f"{name}_value"]) for name, right in extremes.items()}
    for pole in ("max", "min") if stored["centres"] != "none" else ():
        positions = np.array(stored[f"{pole}_position"], float)  # A sparse layer's zeros have none.
        placed = np.flatnonzero(~np.isnan(positions))
        there = values[placed, np.minimum(positions[placed].astype(int), values.shape[1] - 1)]
        comparisons[f"place of a {pole}"] = extremes[pole][placed], there
    allowed = tolerance * np.abs(values).max()
    # Rounding can tip an SAE's feature over its threshold, or swap it with the next strongest.
    spared = 2 + len(values) // 1000 if stored["storage"] == "nonzeros" else 0
    wrong = [name for name, pair in comparisons.items() if (~np.isclose(*pair, rtol=0, atol=allowed)).sum() > spared]
    if stored["levels"]:
        levels, step = np.frombuffer(b"".join(stored["levels"]), np.uint8), np.ptp(values, 1, keepdims=True) / LEVELS
        above = values - extremes["min"][:, None]
        if levels.size != values.size or (abs(levels.reshape(values.shape) * step - above) > step + allowed).any():
            wrong.append("map")
    return " and ".join(wrong)

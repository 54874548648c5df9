"""From a model's logits with a unit and without it, to the outputs that the unit moves most."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

OUTPUTS_KEPT = 100  # At each end, by each measure.


def effects_table(plain: np.ndarray, silenced: np.ndarray, names: Sequence[str]) -> pa.Table:
    """Both are inputs by outputs."""
    likely = probabilities(plain)
    gains, logit_change = likely - probabilities(silenced), (plain - silenced).mean(0)
    if len(logit_change) > 1:  # Adding the same to every logit changes nothing.
        logit_change -= logit_change.mean()
    columns = {
        "probability": likely.mean(0),
        "probability_change": gains.mean(0),
        "logit_change": logit_change,
        "largest_share": abs(gains).max(0) / abs(gains).sum(0).clip(1e-300),
    }
    orders = np.argsort([columns["probability_change"], logit_change])
    kept = np.union1d(orders[:, :OUTPUTS_KEPT], orders[:, -OUTPUTS_KEPT:])
    name = pa.array([names[number] for number in kept.tolist()], pa.string())
    return pa.table({"output_id": kept, "name": name} | {column: values[kept] for column, values in columns.items()})


def probabilities(logits: np.ndarray) -> np.ndarray:
    """A lone output is taken for the logit of a yes."""
    if logits.shape[1] == 1:
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True)))

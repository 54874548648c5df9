"""What a model computes, as a few numbers for each module. Two models with the same files can differ in a hook, a
global or a library, and this tells them apart."""

import math

# For each call of each module: its output's length, and that output's product with a fixed vector.
Response = dict[str, list[float]]

TOLERANCE = 2e-4  # Of an output's length. Processors differ by a hundredth of this, and one channel by far more.


def first_difference(one: Response, other: Response) -> str | None:
    """The first module whose output differs. A module that only one of them has may just have been renamed."""
    for name, values in one.items():
        allowed = TOLERANCE * values[0]
        if not all(
            math.isclose(a, b, rel_tol=0, abs_tol=allowed) for a, b in zip(values, other.get(name, values), strict=True)
        ):
            return name.rpartition("@")[0] or "its output"
    return None

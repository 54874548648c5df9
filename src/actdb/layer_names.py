"""The ways to spell a layer, and InceptionV1's layers, which are known even where there is no torch."""

import re
from typing import NamedTuple

STEM = {"conv2d0": 64, "conv2d1": 64, "conv2d2": 192}

# Channels of each block: in, 1x1, 3x3 bottleneck, 3x3, 5x5 bottleneck, 5x5, pool_reduce.
BLOCKS = {
    "mixed3a": (192, 64, 96, 128, 16, 32, 32),
    "mixed3b": (256, 128, 128, 192, 32, 96, 64),
    "mixed4a": (480, 192, 96, 204, 16, 48, 64),
    "mixed4b": (508, 160, 112, 224, 24, 64, 64),
    "mixed4c": (512, 128, 128, 256, 24, 64, 64),
    "mixed4d": (512, 112, 144, 288, 32, 64, 64),
    "mixed4e": (528, 256, 160, 320, 32, 128, 128),
    "mixed5a": (832, 256, 160, 320, 48, 128, 128),
    "mixed5b": (832, 384, 192, 384, 48, 128, 128),
}


class Channels(NamedTuple):
    """What a name stands for. `first` is None for a whole layer, and otherwise where a branch starts in its block."""

    layer: str
    channels: int | None
    first: int | None = None


def spellings_of(layer: str) -> list[str]:
    """In lower case, as every lookup is. Papers write mixed4e as 4e."""
    return list(dict.fromkeys([layer.lower(), re.sub(r"^mixed(?=\d[a-e]\b)", "", layer.lower())]))


def inception_layers() -> dict[str, Channels]:
    layers = {name: Channels(name, channels) for name, channels in STEM.items()}
    for block, (_, one, neck3, three, neck5, five, pooled) in BLOCKS.items():
        first = 0
        for branch, channels in {"1x1": one, "3x3": three, "5x5": five, "pool_reduce": pooled}.items():
            layers[f"{block}.{branch}"] = Channels(block, channels, first)
            first += channels
        wholes = {block: first, f"{block}.3x3_bottleneck": neck3, f"{block}.5x5_bottleneck": neck5}
        layers |= {name: Channels(name, channels) for name, channels in wholes.items()}
    return layers

"""The sizes of InceptionV1's layers, which notes on its units need where there is no torch."""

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


def inception_channels() -> dict[str, int]:
    """Each layer's channels. A block's branches are left out, since their units are the block's."""
    channels = dict(STEM)
    for block, (_, one, neck3, three, neck5, five, pooled) in BLOCKS.items():
        channels[block] = one + three + five + pooled
        channels |= {f"{block}.3x3_bottleneck": neck3, f"{block}.5x5_bottleneck": neck5}
    return channels

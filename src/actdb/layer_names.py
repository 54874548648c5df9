"""The ways to spell a layer, and InceptionV1's layers, which are known even where there is no torch."""

import re
from typing import NamedTuple

RESIDUAL = "the residual stream"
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
    """In lower case, as every lookup is. Papers write mixed4e as 4e, and TransformerLens has names of its own."""
    return list(dict.fromkeys([layer.lower(), re.sub(r"^mixed(?=\d[a-e]\b)", "", layer.lower()), *hook_names(layer)]))


def hook_names(layer: str) -> list[str]:
    """TransformerLens's names for a language model's layer such as mlp6 or resid8."""
    found = re.fullmatch(r"(mlp|resid)(\d+)", layer)
    if not found:
        return []
    block = int(found[2])
    if found[1] == "mlp":
        return [f"blocks.{block}.mlp.hook_post", f"blocks.{block}.mlp.out.hook_in"]
    leaving = [f"blocks.{block - 1}.hook_resid_post", f"blocks.{block - 1}.hook_out"] if block else []
    return [f"blocks.{block}.hook_resid_pre", f"blocks.{block}.hook_in", *leaving]


def text_layer(given: str) -> str:
    """The name under which a language model's layer is stored. A block's own module stands for what leaves it."""
    name = given.strip()
    if block := re.fullmatch(r"(?:\w+\.)*(?:h|layers)\.(\d+)", name):
        return f"resid{int(block[1]) + 1}"
    number = int(found[0]) if (found := re.search(r"\d+", name)) else 0
    usual = f"mlp{number}", f"resid{number}", f"resid{number + 1}"
    return next((layer for layer in usual if name.lower() in spellings_of(layer)), name)


def is_residual(layer: str) -> bool:
    """Whether a language model's layer is the residual stream, or something that is added to it."""
    added = r"hook_(resid_mid|mlp_out|attn_out|embed|pos_embed)|\d\.(mlp|attn|self_attn|attention)(\.hook_out)?"
    return bool(re.search(rf"^resid\d+$|({added})$", layer))


def space_of(layer: str) -> str:
    """The layer in whose channels a language model's layer has its directions. Neurons write to the residual stream."""
    return RESIDUAL if is_residual(layer) or re.fullmatch(r"mlp\d+", layer) else layer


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

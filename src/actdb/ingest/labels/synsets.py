"""Names for ImageNet's classes, which its files give as WordNet ids such as n01440764."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress


def synset_names(categories: Iterable[str]) -> dict[str, str]:
    """Each gets its first name. The id follows, unless it is the only one of the 1,000 classes with that name."""
    synsets = [category for category in categories if re.fullmatch(r"n\d{8}", category)]
    if not synsets:
        return {}
    from timm.data import ImageNetInfo

    info, names = ImageNetInfo("imagenet-1k"), {}

    def first_name(synset: str) -> str:
        return str(info.label_name_to_description(synset)).partition(",")[0]

    classes = set(info.label_names())
    uses = Counter(first_name(synset).lower() for synset in classes)
    for synset in synsets:
        with suppress(KeyError):
            name = first_name(synset)
            names[synset] = name if synset in classes and uses[name.lower()] == 1 else f"{name} ({synset})"
    return names

"""The saved queries about units, on an open connection.

    python benchmarks/units.py INDEX...

Each index holds mixed4e on photographs with COCO's labels. Times after the first are also given as its multiples.
"""

import sys
from contextlib import ExitStack
from functools import partial

from timing import alternating

import actdb

GROUPS = ["cat", "car/truck/bus", "dog"]
UNIT, LAYER = {"unit": "4e:831"}, {"layer": "4e"}
ONE_UNIT = {
    "unit_summary": UNIT,
    "label_shares": UNIT | {"groups": GROUPS},
    "common_labels": UNIT | {"excluding": ["cat", "dog", "car", "truck", "bus"]},
    "unit_categories": UNIT,
    "quantile_samples": UNIT,
    "value_histogram": UNIT | {"groups": GROUPS},
}
ALL_UNITS = {
    "category_units": LAYER | {"category": "cat"},
    "mixed_units": LAYER | {"first_group": "cat", "second_group": "car/truck/bus"},
    **dict.fromkeys(("describe_units", "dead_units", "duplicate_units", "border_units"), LAYER),
    "similar_units": UNIT,
}


def main(paths: list[str]) -> None:
    with ExitStack() as stack:
        indexes = {path: stack.enter_context(actdb.open(path)) for path in paths}
        image = indexes[paths[0]].query("top_images", UNIT)["file_name"][0].as_py()
        of_an_image = dict.fromkeys(("image_units", "similar_images"), LAYER | {"image": image})
        print(f"{'query':18}", *paths)
        for name, params in (ONE_UNIT | ALL_UNITS | of_an_image).items():
            asking = {path: partial(index.query, name, params) for path, index in indexes.items()}
            first, *others = alternating(asking, 5 if name in ONE_UNIT else 3, warm=False).values()
            print(f"{name:18} {first:.3f} s", *(f"  {time:.3f} s ({time / first:.1f}x)" for time in others), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

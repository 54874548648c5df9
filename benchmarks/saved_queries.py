"""Every saved query that the indexes have the data for, on an open connection.

    [QUERIES="NAME NAME"] python benchmarks/saved_queries.py INDEX...

Each index holds mixed4e on labelled photographs. Times after the first are also given as its multiples.
"""

import os
import sys
from contextlib import ExitStack
from functools import partial

from timing import alternating

import actdb
from actdb.queries.catalog import built_in_queries

VEHICLES = ["car", "truck", "bus"]
VALUES = {
    "unit": "4e:45",
    "units": [f"4e:{channel}" for channel in range(48)],
    "layer": "4e",
    "category": "cat",
    "groups": ["cat", "/".join(VEHICLES), "dog"],
    "first_group": "cat",
    "second_group": "/".join(VEHICLES),
    "peak_on": ["cat"],
    "first": " the",
    "second": " world",
    "phrase": "the world",
    "neuron": 2946,
}
OWN_VALUES = {
    "top_images": {"excluding": ["cat"]},
    "top_peaks": {"peak_off": ["cat"]},
    "common_labels": {"excluding": ["cat", "dog"]},
    "value_histogram": {"groups": VALUES["groups"]},
    "compare_inputs": {"first": ["cat"], "second": ["person"]},
    "category_units": {"min_images": 1},
    "unit_categories": {"min_images": 1},
    "mixed_units": {"second_group": "person", "min_images": 1},
    "bottleneck_paths": {"unit": "4e:350"},
}


def questions(index: actdb.Index) -> dict[str, dict]:
    [top] = index.query("top_images", {"unit": VALUES["unit"], "k": 1}).to_pylist()
    values = VALUES | {"image": top["file_name"], "other_scan": top["scan"]}
    return {
        query.name: {p.name: values[p.name] for p in query.parameters if p.default is None}
        | OWN_VALUES.get(query.name, {})
        for query in built_in_queries()
        if query.topic != "text"
    }


def main(paths: list[str]) -> None:
    with ExitStack() as stack:
        indexes = {path: stack.enter_context(actdb.open(path)) for path in paths}
        asked = {path: questions(index) for path, index in indexes.items()}
        print(f"{'query':22}", *paths)
        for name in os.environ.get("QUERIES", "").split() or asked[paths[0]]:
            asking = {path: partial(index.query, name, asked[path][name]) for path, index in indexes.items()}
            try:
                first, *others = alternating(asking, 3).values()
            except actdb.UserError as error:
                print(f"{name:22} not run: {error}")
                continue
            print(f"{name:22} {first:.3f} s", *(f"  {time:.3f} s ({time / first:.1f}x)" for time in others), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

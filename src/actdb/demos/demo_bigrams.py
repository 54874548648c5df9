"""The bigram part of `actdb demo`: the known-bigrams study on its own 20,000 tokens."""

from pathlib import Path

import actdb
from actdb.messages import say

RUN = "study"
PHRASE_LIST = "famous-names"
STUDY_VOCAB = 20_000


def demo_bigrams(db: Path, folder: Path, device: str = "auto") -> list[Path]:
    """Add the study to the index, say what it found, and return the charts drawn in `folder`."""
    actdb.ingest_phrases(name=PHRASE_LIST, db=db)
    actdb.ingest_bigrams(actdb.BigramSettings(vocab=STUDY_VOCAB), run=RUN, device=device, db=db)
    with actdb.open(db) as index:
        [best] = index.query("separating_neurons", {"k": 1, "phrase_list": PHRASE_LIST}).to_pylist()
        cause, *_ = index.query("neuron_components", {"neuron": best["neuron"], "phrase_list": PHRASE_LIST}).to_pylist()
        listed = index.query("known_bigrams", {"confirmed_only": False, "run": RUN}).to_pylist()
        names = index.query("known_names", {"run": RUN}).to_pylist()
        charts = {folder / f"{query}.png": query for query in ("known_bigrams", "false_bigrams")}
        for path, query in charts.items():
            index.sheet(query, {"k": 30, "run": RUN}).save(path)
    confirmed = [row["text"].strip() for row in listed if row["confirmed"]]
    say(
        f"Neuron {best['neuron']} best tells famous names from shuffled ones, mostly through {cause['component']}.\n"
        f"Its weights alone list {len(listed)} pairs as names. The whole model confirms {len(confirmed)} of them, "
        f"such as {', '.join(confirmed[:3])}.\n"
        f"Asked about every token, the model knows {len(names):,} names, such as "
        f"{', '.join(row['name'].strip() for row in names[:3])}. "
        f"The neuron's list has {sum(row['found_by_circuit'] for row in names):,} of them."
    )
    return list(charts)

"""Small corpora, and language models run the slow and literal way."""

import json
import random
from functools import cache

import numpy as np
import torch
from support import rows
from transformers import AutoModelForCausalLM, AutoTokenizer

WORDS = {"NOUN": ["ab", "cd", "ef", "猫"], "VERB": ["go", "do", "be"], "ADJ": ["Ab", "é😀"]}


def documents(count=30, seed=0):
    """Of many lengths. Some have no genre, and some no parts of speech."""
    chance, made = random.Random(seed), []
    for number in range(count):
        text, spans = f"{seed}{number}", []
        for _ in range(chance.choice([1, 5, 20, 60])):
            part = chance.choice(list(WORDS))
            text += chance.choice("    \n") + (word := chance.choice(WORDS[part]))
            spans.append([len(text) - len(word), len(text), part])
        genre = None if number % 10 == 9 else ["news", "fiction", "Law"][number % 3]
        made.append(
            {"id": f"d{seed}-{number:02}", "text": text, "genre": genre, "pos": None if number % 7 == 6 else spans}
        )
    return made


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@cache
def plain(model):
    return AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()


@torch.no_grad()
def hooked(model, module, text, side="input", bos=True):
    """What a module reads or gives for one text by itself, as (tokens, channels), without the start-of-text token."""
    tokenizer, network = plain(str(model))
    ids, found = [tokenizer.bos_token_id] * bos + tokenizer(text, add_special_tokens=False)["input_ids"], []

    def hook(_, given, output):
        values = given if side == "input" else output
        found.append((values[0] if isinstance(values, tuple) else values).reshape(len(ids), -1).numpy().copy())

    with network.get_submodule(module).register_forward_hook(hook):
        network(torch.tensor([ids]))
    return found[0][int(bos) :]


def assert_stored(db, layer, values_of, tolerance=1e-4):
    """Every passage's extremes, their positions and its mean are those of `values_of(text)`."""
    lists = ", ".join(f"list({name} ORDER BY channel) AS {name}" for name in COLUMNS)
    stored = rows(
        db,
        f"""SELECT text, {lists} FROM text_activations JOIN passages USING (scan, passage_key)
        WHERE layer = $layer GROUP BY passage_key, text""",
        layer=layer,
    )
    assert stored
    for row in stored:
        values = values_of(row["text"])
        allowed = tolerance * np.abs(values).max()
        for name, right in {"max": values.max(0), "min": values.min(0), "mean": values.mean(0)}.items():
            np.testing.assert_allclose(row[f"{name}_value"], right, rtol=0, atol=allowed)
            for channel, position in enumerate(row.get(f"{name}_position", ())):
                assert abs(right[channel] - (0 if position is None else values[position, channel])) <= allowed


COLUMNS = ("max_value", "max_position", "min_value", "min_position", "mean_value")

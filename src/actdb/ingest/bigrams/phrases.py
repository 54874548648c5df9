"""`actdb ingest phrases`: from a few known names to the neurons and heads that tell them from unknown ones."""

import os
import random
from collections.abc import Callable, Collection
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from actdb.errors import UserError
from actdb.files import fingerprint
from actdb.index.connection import index_path
from actdb.index.lock import exclusive
from actdb.index.publish.bigrams import holdings, publish_phrase_list
from actdb.index.writing import writing
from actdb.ingest import runner
from actdb.ingest.bigrams.checkpoint import find_checkpoint, is_stored
from actdb.ingest.bigrams.phrase_list import PHRASE_LIMIT, read_phrases
from actdb.ingest.bigrams.settings import STUDY_CONTEXT, STUDY_MODEL, checked_name
from actdb.ingest.bigrams.tables import files_by_table, model_tables, table, versions
from actdb.ingest.devices import true_float32
from actdb.ingest.parts import Parts
from actdb.messages import counted, say

if TYPE_CHECKING:
    from actdb.ingest.bigrams.model import LanguageModel

DEFAULT_PHRASES = Path(__file__).with_name("famous-names.txt")
PHRASES_AT_ONCE = 128
REPORTED = 10

Pair = tuple[int, int]


def ingest_phrases(
    file: str | os.PathLike[str] | None = None,
    *,
    model: str = STUDY_MODEL,
    name: str | None = None,
    context: str = STUDY_CONTEXT,
    db: str | os.PathLike[str] | None = None,
) -> str:
    """Store every layer-0 neuron's activation on each phrase, and its shares. Returns the list's name."""
    source = DEFAULT_PHRASES if file is None else Path(file)
    location, is_named = None if file is None else str(source.resolve()), name is not None
    phrases = read_phrases(source)
    path = index_path(db)
    with exclusive(path):
        checkpoint = find_checkpoint(model)
        suffix = "" if checkpoint.name == STUDY_MODEL else f"-{PurePath(checkpoint.name).name}"
        name = checked_name(source.stem + suffix if name is None else name, "--name")
        held = holdings(path)
        has_model = is_stored(checkpoint, held.models)
        content = fingerprint([phrases, context])
        earlier = next((row for row in held.phrase_lists if row["name"] == name), None)
        if earlier and earlier["model"] != checkpoint.name:
            raise UserError(f"Phrase list {name} was read by {earlier['model']}. Name this one with --name.")
        parts = Parts(path, f"phrases {name}", [content, checkpoint.name, checkpoint.weights_sha256])
        if earlier and earlier["fingerprint"] == content:
            parts.discard_own()
            say(f"Phrase list {name} is already in {path.name}.")
            return name
        if earlier and earlier["location"] != location and not is_named:
            raise UserError(
                f"Phrase list {name} came from {earlier['location'] or 'actdb itself'}. "
                "Pass --name: another to keep both, or that one to replace it."
            )

        say(f"Loading {checkpoint.name}.")
        from actdb.ingest.bigrams.model import LanguageModel

        with true_float32():
            loaded = LanguageModel(checkpoint)
            known, unknown = two_token_pairs(phrases, loaded.encode)
            if not (others := unknown or shuffled(known)):
                raise UserError("These phrases are too few or too alike to shuffle. Add more, or some marked unknown.")
            job = phrase_job(loaded, loaded.context_ids(context), known, others, not unknown, has_model)
            done = runner.run(job, parts)
        row = {"name": name, "location": location, "fingerprint": content}
        row |= {"context": loaded.context_text(context), "versions": versions()}
        with writing(path, create=True) as connection:
            publish_phrase_list(connection, checkpoint.name, row, files_by_table(done))
        parts.discard()
    say(
        f"Phrase list {name} {'replaces the earlier one' if earlier else 'is'} in {path.name}, with "
        f"{len(known):,} known and {len(others):,} {'unknown' if unknown else 'shuffled'} phrases."
    )
    return name


def two_token_pairs(phrases: dict[str, bool], encode: Callable[[str], list[int]]) -> tuple[list[Pair], list[Pair]]:
    """The known pairs and the unknown ones, each as it is written inside a sentence, after a space."""
    pairs: dict[bool, list[Pair]] = {True: [], False: []}
    left_out = []
    for phrase, is_known in phrases.items():
        match encode(" " + phrase):
            case [first, second]:
                pairs[is_known].append((first, second))
            case tokens:
                left_out.append(f"{phrase[:40]!r} ({len(tokens)})")
    if left_out:
        more = f" and {len(left_out) - REPORTED:,} more" if len(left_out) > REPORTED else ""
        say(f"Left out {counted(len(left_out), 'phrase')} not of two tokens: {', '.join(left_out[:REPORTED])}{more}.")
    if not pairs[True]:
        raise UserError("No known phrase is two tokens long. List some like Hong Kong, one a line.")
    return pairs[True], pairs[False]


def shuffled(known: list[Pair], taken: Collection[Pair] = ()) -> list[Pair]:
    """The same first and second tokens paired otherwise, and never into a known pair or a taken one. Seeded."""
    order = sorted(known)
    random.Random(0).shuffle(order)
    taken = {*known, *taken}
    best: list[Pair] = []
    # A long list loses about as many at every shift.
    for shift in range(1, min(len(order), 100 if len(order) <= PHRASE_LIMIT else 2)):
        pairs = ((first, order[(place + shift) % len(order)][1]) for place, (first, _) in enumerate(order))
        best = max(best, [pair for pair in dict.fromkeys(pairs) if pair not in taken], key=len)
    return best


def phrase_job(
    model: LanguageModel,
    context: list[int],
    known: list[Pair],
    others: list[Pair],
    is_shuffled: bool,
    has_model: bool,
) -> runner.Job:
    import torch

    from actdb.ingest.bigrams.shares import phrase_shares

    pairs = known + others

    def work(items: list[str], advance: runner.Advance) -> runner.Tables:
        advance(1)
        if items == ["model"]:
            return model_tables(model)
        numbers = torch.arange(len(pairs))[int(items[0]) :][:PHRASES_AT_ONCE]
        batch = [pairs[number] for number in numbers]
        shares = phrase_shares(model, context, batch)
        neurons = torch.arange(shares["activation"].shape[1])
        return {
            "phrases": table(
                phrase_number=numbers,
                first_id=[first for first, _ in batch],
                second_id=[second for _, second in batch],
                is_known=numbers < len(known),
                is_shuffled=(numbers >= len(known)) & is_shuffled,
            ),
            "phrase_activations": table(
                phrase_number=numbers.repeat_interleave(len(neurons)),
                neuron=neurons.repeat(len(numbers)),
                **{name: values.flatten(0, 1) for name, values in shares.items()},
            ),
        }

    items = [*([] if has_model else ["model"]), *map(str, range(0, len(pairs), PHRASES_AT_ONCE))]
    return runner.Job("Reading phrases", "steps", items, lambda: work, 1, 1)

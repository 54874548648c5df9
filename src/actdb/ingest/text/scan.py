"""Scanning a corpus into an index: plan, compute in parts, publish."""

import gc
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from actdb.errors import Unconfirmed, UserError
from actdb.index.bases import LayerFacts, publish_facts
from actdb.index.compaction import erase_remains
from actdb.index.connection import index_path
from actdb.index.documents import document_count, stored_passages, text_counts
from actdb.index.lock import exclusive
from actdb.index.publish.documents import label_passages, save_documents
from actdb.index.publish.passages import add_passages, remove_documents
from actdb.index.publish.scans import save_scan
from actdb.index.reading import reading
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.bases.choice import joins_bases, listed, load_bases, require_model
from actdb.ingest.cluster import executor
from actdb.ingest.models.language import Checkpoint, find_language_model
from actdb.ingest.models.language_loading import load_tokenizer
from actdb.ingest.parts import Part, Parts
from actdb.ingest.runner import Job, run
from actdb.ingest.tables import suffix_of
from actdb.ingest.text.corpus import Corpus
from actdb.ingest.text.documents import EMPTY, Columns, Documents, read_documents, scratch_folder
from actdb.ingest.text.labels import publish_text_labels
from actdb.ingest.text.pending import Pending
from actdb.ingest.text.plan import TextPlan, TextRequest, plan_text
from actdb.layer_names import text_layer
from actdb.messages import byte_size, counted, say

FIRST_SHARD, LARGEST_SHARD = 8, 4096
PEAK_BYTES = 15
WORTH_SAYING = 50_000_000  # Bytes.


@dataclass(frozen=True)
class TextSummary:
    scan: str
    dataset: str
    documents: int  # In the scan now, as are the next two.
    passages: int
    tokens: int
    scanned: int  # Passages that this call worked on.
    skipped: int  # Documents of the corpus that were empty, repeated or unreadable.


def ingest_text(
    corpus: Corpus,
    *,
    model: str | os.PathLike[str] = "gpt2",
    layers: Sequence[str] | str = (),
    context: int | None = None,
    dataset: str | None = None,
    scan: str | None = None,
    text_column: str = "text",
    id_column: str | None = None,
    label_columns: Sequence[str] | str = (),
    span_columns: Sequence[str] | str = (),
    sae: Any = None,
    directions: Any = None,
    name: Sequence[str] | str | None = None,
    allow_poor_fit: bool = False,
    precision: str = "float32",
    bos: bool | None = None,
    maps: bool | None = None,
    prune: bool = False,
    yes: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> TextSummary:
    """Do what `actdb ingest text` does. `corpus` may also be strings, or dicts with a text each.

    `sae` may also be any object with an `encode`, and `directions` a matrix, or a dict of directions, biases and names.
    Where the command would ask before removing much of a scan, this raises an error unless `yes` is set.
    """
    path, columns = index_path(db), Columns(text_column, id_column, listed(label_columns), listed(span_columns))
    if not isinstance(model, str | os.PathLike):
        raise UserError("Name a language model, or the folder that its save_pretrained wrote.")
    with exclusive(path), scratch_folder(path) as scratch:
        documents = read_documents(corpus, columns, scratch)
        if not documents.names:
            first = next((f" The first, {name}: {reason}." for name, reason in documents.skipped.items()), "")
            raise UserError(f"The corpus has no document to scan.{first}")
        checkpoint = find_language_model(os.fspath(model))
        bases, own_layers = load_bases(sae, directions, name, listed(layers), text_layer)
        if not allow_poor_fit:
            require_model(bases, checkpoint.name)
        request = TextRequest(
            documents, *location_and_name(corpus), checkpoint, own_layers, bases, context, bos, precision, maps,
            dataset, scan, prune,
        )  # fmt: skip
        tokenizer = load_tokenizer(checkpoint)
        with reading(path) if path.exists() else nullcontext() as connection:
            plan = plan_text(connection, request, tokenizer.bos_token_id is not None)
            if plan.loss and not yes:
                raise Unconfirmed(plan.loss)
            held = stored_passages(connection, plan.scan_id) if connection and plan.scan_id and plan.adds_layers else ()
            pending = Pending(scratch, plan, tokenizer, documents, iter(held))

        finished: list[Part] = []
        facts, parts = LayerFacts(), None
        if plan.layers or joins_bases(plan.pairs, bases):
            finished, facts, parts = compute(
                path, checkpoint, tokenizer, plan, pending, allow_poor_fit, device, cluster
            )
        notes = ["Nothing was new, so the index is unchanged."]
        if plan.changes_index:
            notes = publish(path, plan, documents, finished, facts)
        (parts or Parts(path, job_name(plan), None)).discard()
        erase_remains(path)
        return report(path, plan, documents, columns, len(pending.rows), notes)


def location_and_name(corpus: Corpus) -> tuple[str, str]:
    if not isinstance(corpus, str | os.PathLike):
        return "", "texts"
    path = Path(corpus).expanduser().resolve()
    stem = path.name[: path.name.lower().rindex(suffix_of(path))] if path.is_file() else path.name
    return str(path), stem or "texts"


def job_name(plan: TextPlan) -> str:
    return f"scan {plan.rows.scan['name']}"


def compute(
    path: Path,
    checkpoint: Checkpoint,
    tokenizer: Any,
    plan: TextPlan,
    pending: Pending,
    allow_poor_fit: bool,
    device: str,
    cluster: str | None,
) -> tuple[list[Part], LayerFacts, Parts]:
    from actdb.ingest.devices import choose_device
    from actdb.ingest.text.scanner import TextScanner, TextSettings, library_versions
    from actdb.ingest.text.survey import survey

    if not cluster:
        choose_device(device)  # A mistake in it should not wait for the model.
    prefix = [tokenizer.bos_token_id] if plan.preprocessing["bos"] else []
    sample = [prefix + ids for ids in pending.sample()]
    layers, response, facts = survey(checkpoint, tokenizer, plan, sample, allow_poor_fit)
    gc.collect()  # A model and its hooks refer to each other, so nothing else would let go of it.
    say_cost(layers, pending)
    settings = TextSettings(checkpoint, plan.preprocessing, prefix, layers, plan.bases, response, device)
    made_by = [
        plan.rows.model["model_fingerprint"],
        library_versions(plan.bases),
        [basis.row() for basis in plan.bases],
    ]
    parts = Parts(path, job_name(plan), [*made_by, plan.preprocessing, layers])
    start = partial(TextScanner, settings)
    job = Job("Scanning", "passages", pending.items(), start, FIRST_SHARD, LARGEST_SHARD, pending.load)
    finished = run(job, parts, executor(cluster, checkpoint.folder))
    gc.collect()
    return finished, facts, parts


def say_cost(layers: list[dict[str, Any]], pending: Pending) -> None:
    tokens, dense = sum(pending.lengths), [layer for layer in layers if layer["storage"] != "nonzeros"]
    peaks = PEAK_BYTES * len(pending.lengths) * sum(layer["channels"] for layer in dense)
    maps = (tokens + 6 * len(pending.lengths)) * sum(layer["channels"] for layer in dense if "maps" in layer["storage"])
    message = f"To scan: {counted(tokens, 'token')} in {counted(len(pending.lengths), 'passage')}."
    if maps > WORTH_SAYING:
        message += (
            f" The index will grow by about {byte_size(peaks + maps)}, and the scan needs as much again while it runs. "
            f"Of that, {byte_size(maps)} is each unit's value at every token, for highlights; --no-maps leaves it out."
        )
    say(message)


def publish(path: Path, plan: TextPlan, documents: Documents, finished: list[Part], facts: LayerFacts) -> list[str]:
    files = [part.files for part in finished]
    with writing(path, create=True) as connection:
        dataset_id, scan_id = save_scan(connection, plan.rows, files)
        save_documents(connection, dataset_id, documents.texts.stream(), documents.skipped)
        if files:
            add_passages(connection, dataset_id, scan_id, files)
        publish_facts(connection, scan_id, facts)
        remove_documents(connection, scan_id, plan.leaving)
        notes = publish_text_labels(connection, dataset_id, documents, plan.rows.dataset["location"])
        label_passages(connection, dataset_id)
        rebuild_summaries(connection, dataset_id)
    return notes


def report(
    path: Path, plan: TextPlan, documents: Documents, columns: Columns, scanned: int, notes: list[str]
) -> TextSummary:
    name, dataset = plan.rows.scan["name"], plan.rows.dataset["name"]
    with reading(path) as connection:
        counts, held = text_counts(connection, name), document_count(connection)
    sizes = [counted(count, noun.removesuffix("s")) for noun, count in counts.items()]
    layers = ", ".join(dict.fromkeys([*plan.held_layers, *plan.layers]))
    say(f"The scan {name} holds {layers} on {sizes[0]} of the dataset {dataset}, in {sizes[1]} and {sizes[2]}.")
    if skipped := documents.skipped:
        kinds = {"empty": EMPTY, "repeated": "it repeats"}
        numbers = {kind: sum(reason.startswith(start) for reason in skipped.values()) for kind, start in kinds.items()}
        numbers["unreadable"] = len(skipped) - sum(numbers.values())
        first = next(iter(skipped))
        causes = ", ".join(f"{number:,} {kind}" for kind, number in numbers.items() if number)
        notes.append(
            f"Skipped {counted(len(skipped), 'document')} ({causes}), listed in the view skipped_documents. "
            f"The first is {first}: {skipped[first]}."
        )
    if plan.leaving:
        notes.append(f"Removed {counted(len(plan.leaving), 'document')} that the corpus no longer has.")
    if plan.missing:
        notes.append(
            f"Kept {counted(len(plan.missing), 'document')} not in this corpus, such as {plan.missing[0]}. "
            "To remove what is gone, add --prune."
        )
    others = [column for column in documents.columns if column.lower() not in ("id", "folder", columns.text.lower())]
    if others and plan.scan_id is None and not (columns.labels or columns.spans):
        notes.append(
            f"Columns passed over: {', '.join(others[:8])}. To label by one, add --label-column or --span-column."
        )
    notes.append(f"{path.name} contains the whole text of {counted(held, 'document')}: share it as you would them.")
    for note in notes:
        say(note)
    return TextSummary(name, dataset, **counts, scanned=scanned, skipped=len(documents.skipped))

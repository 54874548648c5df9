"""The known-bigrams study on the real GPT-2, against its printed list and against float64 reference values."""

import csv

import pytest
from bigram_support import rows, value
from support import shell

from actdb.ingest.bigrams.phrases import ingest_phrases
from actdb.ingest.bigrams.runs import ingest_bigrams
from actdb.ingest.bigrams.settings import BigramSettings

TERMS = ["margin", "self_margin", "head_term", "direct_term", "contribution"]


@pytest.fixture(scope="module")
def db(gpt2, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "index.duckdb"
    ingest_bigrams(confirm=False, db=path)
    ingest_bigrams(BigramSettings(vocab=20_000), confirm=False, run="study", db=path)
    ingest_phrases(db=path)
    yield path
    path.unlink()


@pytest.mark.parametrize(("run", "counts"), [("study", (313_369, 5_268, 342)), ("gpt2", (1_312_876, 31_934, 2_188))])
def test_counts(run, counts, db):
    listed = "SELECT count(*) FROM known_bigrams(confirmed_only := false, run := ?, shape := ?)"
    candidates = value(db, "SELECT count(*) FROM bigrams WHERE run = ?", run)
    assert (candidates, value(db, listed, run, "any"), value(db, listed, run, "spaced")) == pytest.approx(counts, abs=5)


def test_the_printed_list_is_found(db, shared):
    with (shared / "reference/published_bigrams.csv").open() as file:
        printed = {row["text"] for row in csv.DictReader(file)}
    found = {row["text"] for row in shell(db, "FROM known_bigrams(confirmed_only := false, run := 'study')")}
    assert printed - found == {" clot hint"}


@pytest.mark.parametrize(
    ("first", "second", "terms", "failed_test"),
    [
        (" Wall", " Street", [4.1498, 6.0973, 3.3757, 0.7000, 4.0757], None),
        (" Harry", " Potter", [4.5929, 4.1042, 3.1092, 1.5727, 4.6819], None),
        (" Barack", " Obama", [2.0659, 2.9963, 2.6334, -0.2748, 2.3586], "margin"),
        (" Harry", " Lamp", [-0.8368, -0.6123, 3.1092, 0.7438, 3.8529], "margin and self_margin"),
    ],
)
def test_terms(first, second, terms, failed_test, db):
    [row] = rows(db, "FROM explain_bigram(?, ?, run := 'gpt2')", first, second)
    assert [row[term] for term in TERMS] == pytest.approx(terms, abs=2e-4)
    assert row["failed_test"] == failed_test


def test_activations_and_logprobs(gpt2):
    import torch

    from actdb.ingest.bigrams.confirmation import Activations, Expectations
    from actdb.ingest.bigrams.model import LanguageModel

    model = LanguageModel(gpt2)
    pairs = torch.tensor([model.encode(text) for text in (" Wall Street", " Harry Potter", " Serge Bryant")])
    context, tokens = model.context_ids("He wrote about"), len(model.vocabulary)
    activations = Activations(model.transformer, context, tokens).of(*pairs.T, [2946])
    first, second = pairs.T.contiguous()
    logprobs = Expectations(model.transformer, context, tokens).examine(first, torch.empty(0, 0), first, second)[
        "logprob"
    ]
    assert activations.flatten().tolist() == pytest.approx([3.383, 3.488, 2.495], abs=1e-3)
    assert logprobs.tolist() == pytest.approx([-0.034, -0.766, -9.75], abs=6e-3)


def test_the_default_phrases_find_the_circuit(db):
    assert value(db, "SELECT max(abs(bias + direct + list_sum(heads) - activation)) FROM phrase_activations") < 1e-4
    assert [row["neuron"] for row in shell(db, "FROM separating_neurons(k := 3)")] == [2946, 2637, 980]
    cause, *others = shell(db, "FROM neuron_components(2946)")
    assert cause["component"] == "head 0.7"
    assert cause["difference"] > 5 * sum(row["difference"] for row in others)
    heads = shell(db, "FROM head_kernels()")
    assert {row["head"] for row in heads if row["is_local"]} == {3, 4, 7}
    assert {row["head"] for row in heads if row["same_token"] > 0.5} == {1, 5}

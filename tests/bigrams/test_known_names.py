"""What a tiny model expects, its names and both verdicts, against plain forward passes in transformers."""

import math
import re
import shutil

import pytest
import torch
from bigram_support import END, ingest, rows, save_model, tokenizer, value
from sklearn.metrics import roc_auc_score
from support import shell, shell_error

from actdb.index.writing import writing
from actdb.ingest.bigrams import names
from actdb.ingest.bigrams.phrases import shuffled
from actdb.ingest.bigrams.run_check import recheck_run

VOCAB, CUT = 2000, -6.5
# A model with random weights knows nothing well, so the list that its ingest completes is a looser one.
LIMITS = {"min_logprob": CUT, "min_lift": 1.2, "min_familiarity": -14.5, "min_ending": -9.0, "max_inside": 0.8}
ARGUMENTS = ", ".join(f"{name} := {limit}" for name, limit in LIMITS.items())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def db(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "index.duckdb"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(names, "default_limits", lambda: LIMITS)
        ingest(model, path, run="tiny", vocab=VOCAB)
    return path


@pytest.fixture(scope="module")
def plain(model):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model).eval().requires_grad_(False)


def after(plain, tails, context="He wrote about"):
    """The log-probabilities after the context and after each token of each tail: [tail, place, token]."""
    start = tokenizer().encode(END + context)
    return plain(torch.tensor([start + list(tail) for tail in tails])).logits[:, len(start) - 1 :].log_softmax(2)


@pytest.fixture(scope="module")
def logprobs(plain):
    return after(plain, [[first] for first in range(VOCAB)])[:, 1]


def text(token):
    return tokenizer().decode([token])


def test_every_pair_above_the_cut_is_stored_with_its_logprob_and_lift(db, logprobs):
    found = rows(db, "SELECT first_id, second_id, logprob, lift FROM expected_bigrams")
    first, second, logprob, lift = (torch.tensor([row[name] for row in found]) for name in found[0])
    stored = torch.full_like(logprobs, CUT).index_put((first, second), logprob)
    assert len(found) > 10_000
    torch.testing.assert_close(stored, logprobs.clamp(min=CUT), atol=1e-4, rtol=0)

    def matching(pattern):
        return torch.tensor([bool(re.fullmatch(pattern, text(token))) for token in range(VOCAB)])

    is_capitalised = matching(" [A-Z].*")
    after_capital, after_other = (
        logprobs[kind].exp().mean(0).log() for kind in (matching(" [A-Z][a-z]+"), ~is_capitalised)
    )
    usual = torch.where(is_capitalised[first], after_capital[second], after_other[second])
    torch.testing.assert_close(lift, logprob - usual, atol=1e-4, rtol=0)


def test_a_name_is_as_familiar_as_it_is_likely_in_the_two_contexts(db, plain):
    listed = shell(db, f"FROM known_names({ARGUMENTS})")
    assert len(listed) > 50
    pairs = [(row["first_id"], row["second_id"]) for row in listed]
    chances = sum(
        after(plain, pairs, context)[:, :2].gather(2, torch.tensor(pairs)[..., None]).sum((1, 2)).exp()
        for context in ("He wrote about", names.SECOND_CONTEXT)
    )
    familiarity = [row["familiarity"] for row in listed]
    assert familiarity == pytest.approx((chances / 2).log().tolist(), abs=1e-3)
    assert familiarity == sorted(familiarity, reverse=True)
    assert all(row["name"].startswith(row["text"]) and row["lift"] > LIMITS["min_lift"] for row in listed)


def test_coverage_counts_the_verdicts_of_the_names(db):
    listed = rows(db, f"FROM known_names({ARGUMENTS})")
    coverage = shell(db, f"FROM circuit_coverage({ARGUMENTS})")
    verdicts = [row["circuit_verdict"] for row in listed]
    assert {row["circuit_verdict"]: row["names"] for row in coverage if row["names"]} == {
        verdict: verdicts.count(verdict) for verdict in verdicts
    }
    assert [sum(row[share] for row in coverage) for share in ("share", "shuffled_share")] == pytest.approx([1, 1])
    for row in {row["circuit_verdict"]: row for row in listed}.values():
        pair = text(row["first_id"]), text(row["second_id"])
        assert value(db, "SELECT circuit_verdict FROM explain_bigram(?, ?)", *pair) == row["circuit_verdict"]


def test_neurons_are_ranked_by_their_auroc_on_the_names(db, plain):
    def pairs(source):
        return [tuple(row.values()) for row in rows(db, f"SELECT first_id, second_id FROM {source}")]

    known = pairs(f"known_names({ARGUMENTS})")
    others = shuffled(known, pairs("expected_bigrams"))
    seen = []
    with plain.transformer.h[0].mlp.c_fc.register_forward_hook(lambda *call: seen.append(call[2][:, -1])):
        after(plain, known + others)
    is_name = [True] * len(known) + [False] * len(others)
    ranked = shell(db, "FROM name_neurons(k := NULL)")
    assert (len(ranked), ranked[0]["names"], ranked[0]["shuffled"]) == (128, len(known), len(others))
    right = [roc_auc_score(is_name, seen[0][:, row["neuron"]]) for row in ranked]
    assert [row["auroc"] for row in ranked] == pytest.approx(right, abs=1e-3)
    assert abs(right[0] - 0.5) == max(abs(auroc - 0.5) for auroc in right)


def test_the_two_verdicts_are_separate(db, logprobs):
    first = value(db, "SELECT mode(first_id) FROM bigrams WHERE confirmed")
    found = rows(db, f"FROM bigram_completions(?, k := NULL) WHERE second_id < {VOCAB}", text(first))
    for row in found:
        logprob = logprobs[first, row["second_id"]].item()
        if not math.isclose(logprob, CUT, abs_tol=1e-4):
            assert row["model_verdict"] == ("expected" if logprob > CUT else "below the stored cut")
        assert (row["circuit_verdict"] == "fails contribution") == (row["margin"] > 3 and row["self_margin"] > 0)
    assert len({(row["model_verdict"], row["failed_test"] is None) for row in found}) == 4


def test_a_pair_outside_the_vocabulary_is_not_examined(db):
    [row] = rows(db, "FROM explain_bigram(?, ' ab', exact := true)", text(VOCAB + 1))
    assert (row["model_verdict"], row["circuit_verdict"], row["logprob"]) == ("not examined", "not examined", None)
    assert "actdb ingest bigrams" in row["advice"] and "--vocab" not in row["advice"]


def test_a_run_without_the_whole_model_says_so_until_it_is_filled_in(model, db, tmp_path):
    path = tmp_path / "index.duckdb"
    ingest(model, path, run="tiny", vocab=VOCAB, confirm=False)
    [row] = shell(path, "FROM explain_bigram(' ab', ' cd')")
    assert row["model_verdict"] == "not examined" != row["circuit_verdict"]
    for query in ("known_names()", "circuit_coverage()", "name_neurons()"):
        assert row["advice"] in shell_error(path, f"SELECT count(*) FROM {query}")
    ingest(model, path, run="tiny", vocab=VOCAB)
    every = "SELECT count(*), sum(hash(e))::VARCHAR FROM expected_bigrams e"
    assert shell(path, every) == shell(db, every)


def test_a_cut_below_the_stored_one_is_refused(db):
    assert "min_logprob cannot be lower" in shell_error(db, "SELECT count(*) FROM known_names(min_logprob := -7)")


@pytest.mark.parametrize("damage", ["UPDATE {} SET logprob = logprob + 0.01", "DELETE FROM {} WHERE second_id % 2 = 0"])
def test_verify_finds_wrong_or_missing_expected_pairs(damage, db, tmp_path):
    path = shutil.copy(db, tmp_path / "index.duckdb")
    with writing(path) as connection:
        connection.execute(damage.format("_actdb_store.expected_pairs"))
    assert "the pairs expected after" in "\n".join(recheck_run(path, "tiny", 5))

"""Queries on text against the same answers worked out token by token."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from bigram_support import tokenizer
from sklearn.metrics import roc_auc_score
from support import rows, shell, shell_error
from text_support import documents, hooked

from actdb.queries.catalog import built_in_queries


@pytest.fixture(scope="module")
def truth(text_index, tiny_lm):
    """Each passage's values in resid1, its tokens' characters in the document, and what is known of it."""
    sources, found = {each["id"]: each for each in documents()}, []
    for row in rows(text_index, "FROM passages ORDER BY document, char_start"):
        source, start = sources[row["document"]], row["char_start"]
        offsets = [
            (start + a, start + b) for a, b in tokenizer()(row["text"], return_offsets_mapping=True)["offset_mapping"]
        ]
        under = [{label for a, b, label in source["pos"] or () if a < stop and first < b} for first, stop in offsets]
        tokens = [source["text"][first:stop] for first, stop in offsets]
        values = hooked(tiny_lm, "transformer.h.1", row["text"])
        found.append(SimpleNamespace(**row, source=source, offsets=offsets, under=under, pieces=tokens, values=values))
    return found


def ranked(passages, channel, sign=1):
    """Each passage with its peak's position and strength, strongest first."""
    peaks = [
        (each, int((sign * each.values[:, channel]).argmax()), (sign * each.values[:, channel]).max())
        for each in passages
    ]
    return sorted(peaks, key=lambda peak: -round(float(peak[2]), 4))


@pytest.mark.parametrize(("pole", "sign"), [("max", 1), ("min", -1)])
def test_top_passages_in_the_shell_leave_out_what_was_not_checked(text_index, truth, pole, sign):
    found = shell(text_index, f"FROM top_passages('resid1:5', k := NULL, pole := '{pole}', excluding := ['NEWS'])")
    right = {p.passage_key: (p, n, s) for p, n, s in ranked(truth, 5, sign) if p.source["genre"] in ("fiction", "Law")}
    assert {row["passage_key"] for row in found} == right.keys()
    assert [row["value"] for row in found] == pytest.approx([sign * s for *_, s in right.values()], abs=1e-4)
    for row in found:
        passage, position, _ = right[row["passage_key"]]
        assert (row["token"], (row["peak_start"], row["peak_end"])) == (
            passage.pieces[position],
            passage.offsets[position],
        )
        assert row["categories"] == sorted({passage.source["genre"], *set().union(*passage.under)})


def test_what_is_under_the_peak(text_index, truth):
    known = [passage for passage in truth if passage.source["pos"] is not None]
    on = {passage.passage_key for passage, position, _ in ranked(known, 5) if "VERB" in passage.under[position]}
    for side, right in {"peak_on": on, "peak_off": {passage.passage_key for passage in known} - on}.items():
        assert {
            row["passage_key"] for row in rows(text_index, "top_peaks", unit="resid1:5", k=None, **{side: "verb"})
        } == right
    area = np.mean([np.mean(["VERB" in labels for labels in passage.under]) for passage in known])
    [share] = rows(text_index, "peak_share", unit="resid1:5", peak_on="VERB", k=None)
    assert (share["peaks_on"], share["images"], share["area_share"]) == (len(on), len(known), pytest.approx(area))
    under = {row["passage_key"]: row for row in rows(text_index, "objects_under_peak", unit="resid1:5", k=None)}
    assert {key for key, row in under.items() if (row["found"], row["category"]) == ("span", "VERB")} == on
    assert {under[p.passage_key]["found"] for p in truth if p.source["pos"] is None} == {"unknown"}

    for row in rows(text_index, "peak_units", layer="resid1", peak_on="VERB", k=None, strongest=12):
        peaks = ranked(known, row["channel"])[:12]
        assert row["peaks_on"] == sum("VERB" in passage.under[position] for passage, position, _ in peaks)
        assert row["area_share"] == pytest.approx(area)


def test_top_tokens(text_index, truth):
    peaks, weights = ranked(truth, 5)[:30], defaultdict(float)
    for passage, position, strength in peaks:
        weights[passage.pieces[position]] += strength - peaks[-1][2]
    every = [piece for passage, *_ in peaks for piece in passage.pieces]
    found = rows(text_index, "top_tokens", unit="resid1:5", strongest=30)
    assert {row["token"]: row["share"] * sum(weights.values()) for row in found} == pytest.approx(weights, abs=1e-3)
    assert [row["chance_share"] for row in found] == pytest.approx(
        [every.count(row["token"]) / len(every) for row in found]
    )
    assert found[0]["token"] == max(weights, key=weights.get)


def test_the_units_that_a_token_or_a_document_drives(text_index, truth):
    holding = [passage for passage in truth if " be" in passage.pieces]
    found = rows(text_index, "token_units", token=" be", layer="resid1")
    assert found and rows(text_index, "token_units", token="BE", layer="resid1")[0]["passages"] >= len(holding)
    for row in found:
        on = [
            strength
            for passage, position, strength in ranked(holding, row["channel"])
            if passage.pieces[position] == " be"
        ]
        assert row["score"] == pytest.approx(sum(on) / ranked(truth, row["channel"])[0][2] / len(holding), abs=1e-4)

    maxima = np.array([passage.values.max(0) for passage in truth])
    name = max(truth, key=lambda passage: passage.char_start).document
    z = ((maxima - maxima.mean(0)) / maxima.std(0))[[passage.document == name for passage in truth]].mean(0)
    found = rows(text_index, "document_units", document=name, layer="resid1", k=5)
    assert [(row["channel"], row["z_score"]) for row in found] == [
        (n, pytest.approx(z[n], abs=1e-4)) for n in np.argsort(-z)[:5]
    ]


def test_genres_and_borders(text_index, truth):
    known = [passage for passage in truth if passage.source["genre"]]
    for row in rows(text_index, "category_units", layer="resid1", category="law", k=3):
        maxima = [passage.values[:, row["channel"]].max() for passage in known]
        assert row["auroc"] == pytest.approx(
            roc_auc_score([p.source["genre"] == "Law" for p in known], maxima), abs=2e-3
        )
    described = rows(text_index, "describe_units", layer="resid1")
    varying = [passage for passage in truth if passage.tokens > 1]
    for row in rows(text_index, "border_units", layer="resid1", k=None):
        share = np.mean(
            [position in (0, passage.tokens - 1) for passage, position, _ in ranked(varying, row["channel"])]
        )
        assert (row["border_share"], described[row["channel"]]["border_share"]) == pytest.approx((share, share))


def test_every_query_about_units_answers_on_text(text_index):
    values = {"unit": "mlp1:5", "layer": "mlp1", "category": "news", "groups": ["news"], "image": "d0-01"}
    values |= {"first_group": "news", "second_group": "law", "other_scan": rows(text_index, "FROM scans")[0]["scan"]}
    for query in (query for query in built_in_queries() if query.topic == "units"):
        given = {p.name: values[p.name] for p in query.parameters if p.default is None}
        given |= {"dead_units": {"threshold": 9}, "duplicate_units": {"min_correlation": 0}}.get(query.name, {})
        found = rows(text_index, query.name, **given)
        assert found and not {"image_key", "peak_x"} & found[0].keys(), query.name


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("top_images('mlp1:0')", "Ask top_passages"),
        ("top_passages('mlp1:0', containing := ['nwes'])", "Nearest: news"),
        ("peak_units('mlp1', ['news'])", "news labels whole documents"),
        ("top_peaks('mlp1:0', peak_on := ['Law'])", "law labels whole documents"),
        ("token_units('zebra', 'mlp1')", "No passage of this scan has the token 'zebra'"),
        ("document_units('d0-011', 'mlp1')", "Nearest: d0-01"),
        ("token_values('mlp9:0', 'd0-01')", "Unknown layer"),
        ("cofiring_features('mlp1:0')", "for the features of SAEs"),
        ("nearest_units('resid1:0')", "no directions to compare"),
    ],
)
def test_mistakes_are_errors_in_the_shell(text_index, call, message):
    assert message in shell_error(text_index, f"SELECT count(*) FROM {call}")

import shutil

import pytest
from bigram_support import ingest, rows, save_model, value
from support import command, shell, shell_error

from actdb.index.lock import exclusive
from actdb.index.writing import writing
from actdb.ingest.bigrams.phrases import ingest_phrases
from actdb.render.bigram_chart import DIRECT, HEAD, draw_bigram_chart, is_bigram_result

TERMS = ["margin", "self_margin", "head_term", "direct_term", "contribution"]
PAIRS = "SELECT first_id, second_id FROM "


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def db(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bigrams")
    ingest(model, folder / "index.duckdb", run="tiny", vocab=2000)
    (folder / "names.txt").write_text("ab cd\nef gh\nij kl\nmn op\n")
    ingest_phrases(folder / "names.txt", model=str(model), db=folder / "index.duckdb")
    return folder / "index.duckdb"


def token(db, token_id):
    return value(db, "SELECT text FROM tokens WHERE token_id = ?", token_id)


def test_explain_bigram_equals_the_stored_rows(db):
    for stored in rows(db, "FROM bigrams ORDER BY hash(first_id, second_id, neuron) LIMIT 6"):
        pair = token(db, stored["first_id"]), token(db, stored["second_id"])
        [explained] = rows(db, "FROM explain_bigram(?, ?, neuron := ?)", *pair, stored["neuron"])
        assert explained["failed_test"] is None
        assert {name: explained[name] for name in stored} == stored | {
            term: pytest.approx(stored[term], abs=1e-4) for term in TERMS
        }


def test_explain_bigram_names_the_test_that_a_pair_failed(db):
    pairs = rows(db, "FROM bigram_completions(' ab', k := NULL) WHERE second_id < 2000")
    assert len(pairs) == 2000
    for pair in pairs:
        failed = [test for test, limit in (("margin", 3), ("self_margin", 0)) if pair[test] <= limit]
        assert pair["failed_test"] == (" and ".join(failed) or None)
        assert (pair["confirmed"] is None) == bool(failed)
    assert len({pair["failed_test"] for pair in pairs}) >= 3
    assert value(db, "SELECT failed_test FROM explain_bigram(?, ' ab')", token(db, 2001)) == "vocab"


def test_a_token_may_be_written_as_it_is_or_as_it_is_shown(db):
    spellings = [("\n", " ab"), (r"\n", "␣ab")]
    assert {value(db, "SELECT tokens FROM explain_bigram(?, ?)", *pair) for pair in spellings} == {r"\n ␣ab"}


@pytest.mark.parametrize(
    ("query", "side", "strength"),
    [("bigram_completions", "first_id", "margin"), ("bigram_predecessors", "second_id", "margin + head_term")],
)
def test_partners_are_the_expected_by_logprob_then_the_rest_by_strength(query, side, strength, db):
    token_id = value(db, f"SELECT mode({side}) FROM bigrams WHERE confirmed")
    given, call = token(db, token_id), f"{PAIRS} {query}(?, k := ?, shape := 'any')"
    likely = f"{PAIRS} expected_bigrams WHERE {side} = ? ORDER BY logprob DESC, first_id, second_id"
    rest = f"{call} WHERE model_verdict <> 'expected' ORDER BY {strength} DESC LIMIT 5"
    expected = rows(db, likely, token_id) + rows(db, rest, given, None)
    assert len(expected) > 5
    assert rows(db, call, given, len(expected)) == expected


def test_bigram_neurons_ranks_every_neuron(db):
    ranked = shell(db, "FROM bigram_neurons(' ab', ' cd', k := NULL)")
    assert sorted(row["neuron"] for row in ranked) == list(range(128))
    assert ranked == sorted(ranked, key=lambda row: -row["contribution"])
    assert shell(db, f"FROM explain_bigram(' ab', ' cd', neuron := {ranked[3]['neuron']})") == [ranked[3]]


@pytest.mark.parametrize(
    ("query", "condition"),
    [
        ("known_bigrams(min_contribution := 0)", "contribution > 0 AND confirmed AND tokens LIKE '␣% ␣%'"),
        ("false_bigrams(min_contribution := 0)", "contribution > 0 AND NOT confirmed AND tokens LIKE '␣% ␣%'"),
        (
            "known_bigrams(min_contribution := NULL, confirmed_only := false, shape := 'Capitalised')",
            "regexp_matches(tokens, '^␣[A-Z].* ␣[A-Z]')",
        ),
        (
            "known_bigrams(min_contribution := -1, min_logprob := -8, shape := 'any', min_margin := 3.5, "
            "min_self_margin := 1, min_activation := 0.5)",
            "contribution > -1 AND logprob > -8 AND margin > 3.5 AND self_margin > 1 AND activation > 0.5",
        ),
    ],
)
def test_thresholds_select_what_plain_sql_does(query, condition, db):
    expected = shell(
        db, f"FROM bigrams WHERE neuron = 5 AND {condition} ORDER BY contribution DESC, first_id, second_id"
    )
    assert expected
    assert shell(db, f"SELECT * EXCLUDE (neurons) FROM {query}") == expected


def test_combined_neurons_are_averaged(db):
    options = "min_contribution := 0.5, min_logprob := -8, shape := 'any'"
    found = rows(db, f"FROM known_bigrams(neurons := [9, 5], {options})")
    expected = rows(
        db,
        "SELECT first_id, second_id, avg(contribution) AS mean FROM bigrams WHERE logprob > -8 "
        "GROUP BY ALL HAVING mean > 0.5",
    )
    assert expected
    assert {(row["first_id"], row["second_id"]): row["contribution"] for row in found} == pytest.approx(
        {(row["first_id"], row["second_id"]): row["mean"] for row in expected}, abs=1e-5
    )
    assert {row["neuron"] for row in rows(db, f"FROM known_bigrams(neuron := 9, {options})")} == {9}


def test_a_neurons_components_sum_to_its_separation(db):
    [best] = shell(db, "FROM separating_neurons(k := 1)")
    difference = "avg(activation) FILTER (is_known) - avg(activation) FILTER (NOT is_known)"
    assert best["neuron"] == value(
        db, f"SELECT neuron FROM phrase_activations GROUP BY 1 ORDER BY {difference} DESC LIMIT 1"
    )
    components = shell(db, f"FROM neuron_components({best['neuron']})")
    assert {row["component"] for row in components} == {"bias", "direct", *(f"head 0.{head}" for head in range(4))}
    for column in ("mean_known", "mean_unknown", "difference"):
        assert sum(row[column] for row in components) == pytest.approx(best[column], abs=1e-4)
    assert [row["local_attention"] for row in shell(db, "FROM head_kernels(span := 64)")] == pytest.approx([1] * 4)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("explain_bigram(' abcdef', ' cd')", "' abcdef' is not one token"),
        ("explain_bigram(' ab', 'cd ', exact := true)", "'cd ' is not one token"),
        ("explain_bigram('AB', 'cdefg')", "'cdefg' is not one token"),
        ("explain_bigram(NULL, ' cd')", "is not one token"),
        ("explain_bigram(' ab', ' cd', neuron := 128)", "neurons 0 to 127"),
        ("explain_bigram(' ab', ' cd', run := 'tinny')", "Unknown run 'tinny'. Nearest: tiny."),
        ("bigram_completions('no such')", "is not one token"),
        ("bigram_predecessors('no such')", "is not one token"),
        ("bigram_neurons(' ab', 'no such')", "is not one token"),
        ("known_bigrams(run := 'tinny')", "Unknown run"),
        ("known_bigrams(min_margin := 2)", "only pairs with a margin above 3"),
        ("known_bigrams(min_self_margin := -1)", "cannot be negative"),
        ("known_bigrams(neuron := 6)", "neurons [5, 9] only"),
        ("known_bigrams(shape := 'round')", "not 'round'"),
        ("false_bigrams(k := -1)", "negative"),
        ("separating_neurons(phrase_list := 'name')", "Nearest: names-tiny"),
        ("neuron_components(-1)", "Unknown neuron"),
        ("head_kernels(model := 'gpt2')", "Unknown model"),
    ],
)
def test_mistakes_are_errors_in_the_shell_even_when_rows_are_only_counted(query, message, db):
    assert message in shell_error(db, f"SELECT count(*) FROM {query}")


def test_an_index_without_runs_says_how_to_make_one(tmp_path):
    with exclusive(tmp_path / "empty.duckdb"), writing(tmp_path / "empty.duckdb", create=True):
        pass
    for query in ("known_bigrams()", "explain_bigram('a', 'b')", "bigram_completions('a')", "bigram_neurons('a', 'b')"):
        assert "actdb ingest bigrams" in shell_error(tmp_path / "empty.duckdb", f"FROM {query}")
    for query in ("separating_neurons()", "neuron_components(1)", "head_kernels()"):
        assert "actdb ingest phrases" in shell_error(tmp_path / "empty.duckdb", f"FROM {query}")


def test_with_two_runs_a_query_asks_which(model, db, tmp_path):
    both = shutil.copy(db, tmp_path / "both.duckdb")
    ingest(model, both, run="other", vocab=900, head=0)
    for query in ("known_bigrams()", "explain_bigram(' ab', ' cd')"):
        assert "Say which run: other, tiny" in shell_error(both, f"FROM {query}")
    assert shell(both, "FROM bigram_completions(' ab', run := 'tiny')") == shell(db, "FROM bigram_completions(' ab')")
    command("default", "other", "--db", both)
    assert value(both, "SELECT run FROM explain_bigram(' ab', ' cd')") == "other"


def test_a_bar_is_as_long_as_its_terms():
    def pixels(image, colour):
        wanted = tuple(bytes.fromhex(colour[1:]))
        return [x for x in range(image.width) if image.getpixel((x, image.height - 37)) == wanted]

    def bars(head, direct):
        image = draw_bigram_chart([{"text": "", "head_term": head, "direct_term": direct}], "title", "subtitle")
        return pixels(image, HEAD), pixels(image, DIRECT)

    head, direct = bars(3.0, 1.0)
    assert len(head) / len(direct) == pytest.approx(3, rel=0.03)
    assert max(head) < min(direct)
    head, direct = bars(3.0, -1.0)
    assert max(direct) < min(head)
    assert len(bars(None, float("nan"))[0]) <= 1


def test_sheet_draws_a_chart_for_a_bigram_query(db, tmp_path):
    assert not is_bigram_result(["text", "margin"])
    command("sheet", "bigram_completions", "first= ab", "k=5", "-o", tmp_path / "chart.png", "--db", db)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdb.errors import UserError
from actdb.ingest.bigrams.phrase_list import PHRASE_LIMIT, parse_phrases, read_phrases
from actdb.ingest.bigrams.phrases import shuffled

KNOWN = {"Hong Kong": True, "Pink Floyd": True}
MIXED = {"Hong Kong": True, "Pink Kong": False}

words = st.text("abcXYZéß世'", min_size=1, max_size=6).map(lambda middle: f"Q{middle}q")
phrases = st.tuples(words, st.sampled_from([" ", ", ", "; ", " & ", '" ']), words).map("".join)
labelled = st.dictionaries(phrases, st.booleans(), min_size=1, max_size=8).filter(lambda some: any(some.values()))
spellings = st.sampled_from([("known", "unknown"), ("TRUE", "FALSE"), ("Yes", "No"), ("1", "0"), ("real", "fake")])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hong Kong\nPink Floyd", KNOWN),
        ("\r\n  Hong\u00a0 Kong \r\n\r\nPink Floyd\u200b\r\nHong Kong\r\n", KNOWN),
        ("# My list\nBands and places:\n- Hong Kong\n2. “Pink Floyd”\n", KNOWN),
        ('My list\n\nPhrase\n"Hong Kong"\n"Pink Floyd"\n', KNOWN),
        ("Hong Kong,\nPink Floyd,\n,\n", KNOWN),
        ("Hong Kong\nPink Floyd\nphrases\nLos Angeles\n", KNOWN | {"Los Angeles": True}),
        ("Hong Kong\nPink Floyd\nParis, Texas\n", KNOWN | {"Paris, Texas": True}),
        ("Known:\nHong Kong\n\n# Unknown phrases\nPink Kong\n", MIXED),
        ("Hong Kong,known\nPink Kong,unknown\n", MIXED),
        ("Hong Kong\nPink Kong, unknown\n", MIXED),
        ("1\tHong Kong\n0\tPink Kong\n", MIXED),
        ("My list;;\n;;\nid;Known?;Phrase\n1;Y;Hong Kong\n;;\n0;N;Pink Kong\n", MIXED),
        ("phrase,is_unknown\nHong Kong,no\nPink Kong,yes\n", MIXED),
        ("phrase;known\nHong Kong;1,00\nPink Kong;0.0E+00\n", MIXED),
        ("Hong Kong,known\nName,unknown\nPink Kong,unknown\n", MIXED | {"Name": False}),
        ("known,unknown\nHong Kong,Pink Kong\n", MIXED),
        ("**Hong Kong**\nPink Floyd # a band\n", KNOWN),
        ("term,unknown\nHong Kong,0\nPink Kong,1\n", MIXED),
        ("Begriff,Art\nHong Kong,known\nPink Kong,unknown\n", MIXED),
        ("| phrase | known |\n|---|---|\n| Hong Kong | yes |\n| Pink Kong | no |\n", MIXED),
    ],
)
def test_lists_as_people_write_them(text, expected):
    assert parse_phrases(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no known phrase"),
        ("phrase,known\nPink Kong,no\n", "no known phrase"),
        ("phrase,known\nHong Kong,yes\nPink Kong,maybe\n", "line 3 has 'Pink Kong' and 'maybe'"),
        ("phrase,known\nHong Kong,yes\nPink Kong,\n", "line 3"),
        ("phrase,known\nHong Kong,yes\nNew York,\nPink Kong,maybe\n", "line 3"),
        ("Hong Kong,yes\nHong Kong,no\n", "line 2 .* both known and unknown"),
        ("phrase,invented\nHong Kong,0\nPink Kong,1\n", "none says known or unknown"),
        ("Hong Kong, Pink Floyd, Wall Street", "one phrase a line"),
        ("Hong,Kong,yes\nPink,Kong,no\n", "which column has the phrases"),
        ("Hong Kong" + "," * 100, "over 100 columns"),
        ('"Hong Kong\nPink Floyd\n', "quotation mark"),
        ("\n".join(f"Room {number}" for number in range(PHRASE_LIMIT + 1)), "the limit is 2,000"),
    ],
    ids=lambda text: text[:30],
)
def test_ambiguous_lists_are_refused_with_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        parse_phrases(text)


def test_a_first_row_taken_for_a_header_is_reported(capsys):
    assert parse_phrases("Pink Floyd,knwon\nHong Kong,known\nPink Kong,unknown\n") == MIXED
    assert "above line 2" in capsys.readouterr().err


def test_files(tmp_path):
    path = tmp_path / "names.txt"
    with pytest.raises(UserError, match="no file"):
        read_phrases(path)
    path.write_text("Hong Kong\nPink Floyd\n", encoding="utf-8-sig")
    assert read_phrases(path) == KNOWN
    for encoding in ("utf-16", "utf-16-le"):
        path.write_text("Hong Kong\n", encoding=encoding)
        with pytest.raises(UserError, match="not UTF-8"):
            read_phrases(path)
    path.write_text("a" * 1_000_001)
    with pytest.raises(UserError, match="over 1 MB"):
        read_phrases(path)


@given(
    labelled, spellings, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.booleans()
)
def test_any_saved_table_reads_back(expected, spelling, separator, line_end, label_first, has_title):
    table = [["Phrase", "Known"], *([phrase, spelling[not is_known]] for phrase, is_known in expected.items())]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=line_end)
    writer.writerows([["Some names"], []] * has_title + [row[::-1] if label_first else row for row in table])
    assert parse_phrases(file.getvalue()) == expected


@given(st.lists(st.tuples(words, words).map(" ".join), min_size=1), st.sampled_from(["", "- ", "  ", "1) "]))
def test_any_typed_list_reads_back(expected, bullet):
    assert parse_phrases("\n\n".join(bullet + phrase for phrase in expected)) == dict.fromkeys(expected, True)


@given(
    st.lists(
        st.sampled_from([*",;\t|\n\r\"' #:-", "phrase", "known", "unknown", "1", "no", "Hong Kong"])
        | st.text(max_size=2)
    )
)
def test_any_text_is_read_or_refused(pieces):
    try:
        found = parse_phrases("".join(pieces))
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert all(phrase and phrase == " ".join(phrase.split()) for phrase in found)


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=12))
def test_shuffling_makes_only_new_pairs_of_the_same_tokens(known):
    try:
        negatives = shuffled(sorted(known))
    except UserError:
        firsts, seconds = map(set, zip(*known, strict=True))
        assert len(known) == len(firsts) * len(seconds)
    else:
        assert negatives == shuffled(sorted(known, reverse=True))
        assert known.isdisjoint(negatives)
        assert all(any(a == c for c, _ in known) and any(b == d for _, d in known) for a, b in negatives)

"""Corpora as people save them."""

import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from text_support import write_jsonl

from actdb import UserError
from actdb.ingest.text.documents import Columns, read_documents

RECORDS = [
    {"id": "a", "text": ' One, "two";\nthree ', "genre": "news", "pos": [[1, 4, "NUM"], [7, 10, "NUM"]]},
    {"id": "b", "text": "猫 😀 =1+1", "genre": None, "pos": []},
    {"id": "c", "text": "last", "genre": "law", "pos": None},
]
COLUMNS = Columns(labels=["genre"], spans=["pos"])
SAID = [("genre", "a", "news", None, None), ("pos", "a", "NUM", 1, 4), ("pos", "a", "NUM", 7, 10)]
SAID += [("pos", "b", None, None, None), ("genre", "c", "law", None, None)]


def read(corpus, folder, columns=COLUMNS):
    found = read_documents(corpus, columns, folder)
    said = found.statements.stream().read_all().drop_columns("sha256").to_pylist()
    texts = {row["name"]: row["text"] for row in found.texts.stream().read_all().to_pylist()}
    return texts, [tuple(row.values()) for row in said], found.skipped


def write_csv(path, above=(), header=tuple(RECORDS[0]), spell=json.dumps, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        cells = (
            [row["id"], row["text"], row["genre"], (row["pos"] is not None and spell(row["pos"])) or ""]
            for row in RECORDS
        )
        csv.writer(file, **dialect).writerows([*above, header, *cells, [], [""] * 4])


def write_parquet(path):
    spans = [
        row["pos"] and [dict(zip(["start", "end", "label"], span, strict=True)) for span in row["pos"]]
        for row in RECORDS
    ]
    table = pa.table({"id": list("abc"), "text": [row["text"] for row in RECORDS], "genre": [1, -1, 0], "pos": spans})
    about = {"info": {"features": {"genre": {"names": ["law", "news"], "_type": "ClassLabel"}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), path)


def write_shards(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "README.md").write_text("About this dataset.")
    write_jsonl(folder / "data" / "0.jsonl", RECORDS[:1])
    write_jsonl(folder / "data" / "1.jsonl", RECORDS[1:])


WRITERS = {
    "a.jsonl": lambda path: write_jsonl(path, RECORDS),
    "a.JSONL.gz": lambda path: path.write_bytes(gzip.compress("\n\n".join(map(json.dumps, RECORDS)).encode())),
    "a.csv": write_csv,
    "excel.csv": lambda path: write_csv(
        path, [["My corpus"], []], ["ID", " Text ", "Genre", "POS"], repr, "utf-8-sig", delimiter=";"
    ),
    "a.tsv": lambda path: write_csv(path, delimiter="\t", quoting=csv.QUOTE_ALL),
    "a.parquet": write_parquet,
    "shards": write_shards,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_documents_and_labels(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name, tmp_path) == ({row["id"]: row["text"] for row in RECORDS}, SAID, {})


def test_lines_that_are_empty_or_repeated_are_listed(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffone\r\n \r\ntwo\u2028too\r\none\r\n".encode())
    texts, _, skipped = read(tmp_path / "a.txt", tmp_path, Columns())
    assert texts == {"a.txt:1": "one", "a.txt:3": "two\u2028too"}
    assert skipped == {"a.txt:2": "it is empty", "a.txt:4": "it repeats a.txt:1"}


def test_a_folders_files_are_its_documents_and_its_subfolders_can_label_them(tmp_path):
    files = {
        "news/a.txt": b"one\r\ntwo",
        "b.py": b"pass",
        ".git/c": b"no",
        "d.png": b"\x89PNG",
        "x.duckdb.parts/pid": b"1",
    }
    for name, contents in files.items():
        (tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / name).write_bytes(contents)
    texts, said, skipped = read(tmp_path / "corpus", tmp_path, Columns(labels=["folder"]))
    assert (texts, said) == ({"b.py": "pass", "news/a.txt": "one\ntwo"}, [("folder", "news/a.txt", "news", None, None)])
    assert list(skipped) == ["d.png"]


def test_numbers_are_named_after_their_column_unless_that_is_the_label(tmp_path):
    record = {"text": "a", "label": 1.0, "toxic": True, "stars": [4, 5]}
    said = read([record], tmp_path, Columns(labels=["label", "toxic", "stars"]))[1]
    assert [category for _, _, category, *_ in said] == ["1", "toxic=true", "stars=4", "stars=5"]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.jsonl", '{"body": "a"}', "Line 1 of a.jsonl has no column 'text', only body"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2 is not a JSON object"),
        ("a.jsonl", '{"text": ["a"]}', "has a list under 'text'"),
        ("a.jsonl", '{"text": "a", "id": 1}\n{"text": "b", "id": 1.0}', "Line 2 of a.jsonl has the id '1' again"),
        ("a.jsonl", '{"text": "a", "genres": "x", "pos": []}', "no column 'genre'. Nearest: genres"),
        ("a.jsonl", '{"text": "ab", "pos": [[1, 3, "X"]]}', "The text has 2 characters"),
        ("a.jsonl", '{"text": "ab", "pos": [[1, "X"]]}', r"each as \[start, end, label\]"),
        ("a.jsonl", '{"text": "ab", "genre": [[0, 1, "X"]]}', "use --span-column"),
        ("a.csv", "id,text\n1,one, two", "line 2 has more cells than the header"),
        ("a.csv", 'id,text\n1,"one\n2,two', "line 2 has a quote out of place"),
        ("a.csv", "id;body\n1;one", "no header with a column 'text'. Its first row is id, body"),
        ("a.txt", "one".encode("utf-16"), "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 50)[:-9], "Cannot read a.jsonl.gz"),
        ("a.parquet", "not one", "Cannot read a.parquet"),
        ("a.docx", "", "does not say what kind"),
    ],
)
def test_a_fault_is_named_with_its_place(name, contents, message, tmp_path):
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, tmp_path)

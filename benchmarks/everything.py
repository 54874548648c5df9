"""Time every command, saved query, Python call and page beside a plain script, and rank the gaps.

    python benchmarks/everything.py [small] [large]

small: 20 twelve-megapixel photographs, one layer, 2,000 tokens.
large: 2,000 PNGs, nine layers, 1,203 categories in LVIS's format, all 50,257 tokens.

A plain script does the same job by hand where a few lines can. Otherwise it is a floor: it only reads the same rows,
or only loads the same model. The indexes are left in data/benchmarks.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
from awkward_inputs import pngs_with_lvis_labels, twelve_megapixels
from pages import time_pages
from photographs import DATA, WEIGHTS
from saved_queries import questions
from timing import actdb_command, alternating, process, seconds

import actdb
from actdb.queries.catalog import built_in_queries

BLOCKS = ["3a", "3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b"]
UNIT = {"unit": "4e:245"}
LAYER = "FROM activations WHERE scan = 'timed' AND layer = 'mixed4e'"
ONE_UNIT = f"{LAYER} AND channel = 245 ORDER BY max_value DESC LIMIT 40"
ALL_UNITS = f"SELECT channel, avg(max_value) {LAYER} GROUP BY ALL"
PAIRS = "FROM bigrams ORDER BY contribution DESC LIMIT 40"
EVERY_VALUE = "SELECT sum(hash(COLUMNS(*))) FROM _actdb_store.peaks"
LOAD_GPT2 = "import transformers; transformers.AutoModelForCausalLM.from_pretrained('gpt2')"
LOAD_WEIGHTS = f"import safetensors.torch; safetensors.torch.load_file({str(WEIGHTS)!r})"
PLAIN_SHEET = """
import duckdb, sys
from PIL import Image
db, folder, sql, out = sys.argv[1:]
sheet = Image.new("RGB", (1024, 640))
for n, (name,) in enumerate(duckdb.connect(db, read_only=True).sql(sql).select("file_name").fetchall()):
    picture = Image.open(f"{folder}/{name}")
    side = min(picture.size) * 0.45
    sheet.paste(picture.resize((128, 128), box=(0, 0, side, side)), (n % 8 * 128, n // 8 * 128))
sheet.save(out)
"""


class Timing(NamedTuple):
    name: str
    ours: float
    plain: float


class Trial:
    def __init__(self, size: str, scratch: Path) -> None:
        self.is_large, self.scratch, self.db = size == "large", scratch, DATA / f"everything-{size}.duckdb"
        self.folder, self.labels = pngs_with_lvis_labels(2000) if self.is_large else twelve_megapixels(20)
        self.db.unlink(missing_ok=True)

    def command(self, name: str, *arguments: object) -> Callable[[], object]:
        return partial(actdb_command, *name.split(), *arguments, ACTDB_DB=str(self.db))

    def plain_sql(self, sql: str, writes: bool = False) -> Callable[[], object]:
        return python(f"import duckdb; duckdb.connect({str(self.db)!r}, {not writes}).execute({sql!r}).fetchall()")

    def plain_scan(self, folder: Path) -> Callable[[], object]:
        return partial(process, sys.executable, Path(__file__).with_name("baselines.py"), "recipe", folder, 10**6, 100)

    def ingests(self) -> Iterator[Timing]:
        layers = [f"--layer={block}" for block in BLOCKS if self.is_large]
        scan = self.command("ingest images", self.folder, "--weights", WEIGHTS, "--scan", "timed", *layers)
        scanning = once("ingest images", scan, self.plain_scan(self.folder))
        yield scanning
        yield once("ingest images, nothing new", scan, self.plain_sql("FROM images"))
        read_labels = python(f"from pycocotools.coco import COCO; COCO({str(self.labels)!r})")
        yield once("ingest labels", self.command("ingest labels", self.labels), read_labels)
        yield once("ingest weights", self.command("ingest weights"), python(LOAD_WEIGHTS))
        yield once("ingest shapes", self.command("ingest shapes"), python(LOAD_WEIGHTS))
        attributing = seconds(self.command("ingest attributions", "--unit", UNIT["unit"]))
        yield Timing("ingest attributions", attributing, scanning.plain)
        yield once("ingest phrases", self.command("ingest phrases"), python(LOAD_GPT2))
        vocab = [] if self.is_large else ["--vocab", 2000]
        yield once("ingest bigrams", self.command("ingest bigrams", *vocab), python(LOAD_GPT2))
        layers_of = self.command("layers", "inceptionv1", "--weights", WEIGHTS)
        yield once("layers", layers_of, python(LOAD_WEIGHTS))

    def readers(self) -> Iterator[Timing]:
        out, one_unit, all_units = self.scratch, self.plain_sql(ONE_UNIT), self.plain_sql(ALL_UNITS)
        sheet = python(PLAIN_SHEET, self.db, self.folder, ONE_UNIT, out / "plain.png")
        layer = f"{LAYER} AND channel < 200"
        yield repeated("--help", self.command("--help"), python("import argparse"))
        yield repeated("info", self.command("info"), self.plain_sql("FROM scans"))
        yield repeated("queries list", self.command("queries list"), self.plain_sql("FROM _actdb_store.queries"))
        yield repeated("queries show", self.command("queries show", "top_images"), self.plain_sql("FROM scans"))
        yield repeated("query", self.command("query", "top_images", "unit=4e:245"), one_unit)
        for kind in ("csv", "json", "parquet"):
            plain = self.plain_sql(f"COPY ({layer}) TO '{out}/plain.{kind}'")
            yield repeated(f"query, 200 units to {kind}", self.command("query", layer, "-o", out / f"q.{kind}"), plain)
        for name, options in {"png": [], "html": [], "jpg": ["--whole", "--outline"]}.items():
            drawing = self.command("sheet", "top_images", "unit=4e:245", *options, "-o", out / f"sheet.{name}")
            yield repeated(" ".join(["sheet,", name, *options]), drawing, sheet)
        chart = self.command("sheet", "known_bigrams", "min_contribution=0", "k=40", "-o", out / "chart.png")
        yield repeated("sheet, bigrams", chart, self.plain_sql(PAIRS))
        yield repeated("report", self.command("report", UNIT["unit"], "-o", out / "report.html"), sheet)
        plain = self.plain_sql(f"COPY activations TO '{out}/plain.parquet'")
        yield once("export", self.command("export", out / "tables"), plain)
        yield once("verify", self.command("verify"), lambda: (self.plain_sql(EVERY_VALUE)(), python(LOAD_GPT2)()))
        yield repeated("query, all units", self.command("query", "similar_units", "unit=4e:245"), all_units)

    def saved_queries(self) -> Iterator[Timing]:
        with actdb.open(self.db) as index:
            asked = questions(index)
            for query in built_in_queries():
                reads_all = "layer" in {parameter.name for parameter in query.parameters}
                floor = PAIRS if query.topic == "bigrams" else ALL_UNITS if reads_all else ONE_UNIT
                ours = partial(index.query, query.name, asked[query.name])
                yield repeated(f"SQL {query.name}", ours, partial(index.query, floor))

    def python_and_pages(self) -> Iterator[Timing]:
        def plain() -> None:
            with duckdb.connect(self.db, read_only=True) as connection:
                connection.sql(ONE_UNIT).to_arrow_table()

        index = actdb.open(self.db)
        yield repeated("Python query", partial(index.query, "top_images", UNIT), plain)
        sheet = repeated("Python sheet", partial(index.sheet, "top_images", UNIT), plain)
        yield sheet
        for name, time in time_pages(self.db, 3).items():
            yield Timing(f"page {name}", time, sheet.ours)

    def writers(self) -> Iterator[Timing]:
        change = self.plain_sql("CREATE OR REPLACE TABLE plain AS SELECT 1", writes=True)
        yield repeated("note", self.command("note", UNIT["unit"], "a note"), change)
        yield repeated("default", self.command("default", "--clear"), change)
        yield once("queries save", self.command("queries save", "mine", "FROM top_images($unit)"), change)
        yield once("queries drop", self.command("queries drop", "mine"), change)
        yield once("drop", self.command("drop", "dataset", "shapes", "--yes"), change)
        yield once("upgrade", self.command("upgrade"), self.plain_sql(EVERY_VALUE))
        copy = self.plain_sql(
            f"ATTACH '{self.scratch}/copy.duckdb'; COPY FROM DATABASE \"{self.db.stem}\" TO copy", True
        )
        yield once("compact", self.command("compact"), copy)
        self.command("ingest shapes")()

    def workflows(self) -> Iterator[Timing]:
        """Neither grows with the index, so they run with the small inputs only."""
        if not self.is_large:
            inputs = ["--photos", self.folder, "--labels", self.labels, "--weights", WEIGHTS]
            outputs = ["--db", self.scratch / "study.duckdb", "-o", self.scratch / "study.html"]
            yield once("study", self.command("study", *inputs, *outputs), self.plain_scan(self.folder))
            yield once("demo", self.command("demo", "--folder", self.scratch / "demo"), python(LOAD_GPT2))


def python(code: str, *arguments: object) -> Callable[[], object]:
    return partial(process, sys.executable, "-c", code, *arguments)


def once(name: str, ours: Callable[[], object], plain: Callable[[], object]) -> Timing:
    return Timing(name, seconds(ours), seconds(plain))


def repeated(name: str, ours: Callable[[], object], plain: Callable[[], object]) -> Timing:
    return Timing(name, *alternating({"ours": ours, "plain": plain}, 3).values())


def line(timing: Timing) -> str:
    return f"{timing.name:32}{timing.ours:9.3f} s{timing.plain:9.3f} s{timing.ours / timing.plain:8.2f}x"


def main(size: str) -> None:
    with TemporaryDirectory() as scratch:
        os.environ["ACTDB_CACHE"] = f"{scratch}/cache"
        trial, timings = Trial(size, Path(scratch)), []
        stages = trial.ingests, trial.readers, trial.saved_queries, trial.python_and_pages, trial.writers
        for stage in (*stages, trial.workflows):
            for timing in stage():
                timings.append(timing)
                print(line(timing), file=sys.stderr)
    print(f"\n{size + ', by seconds lost':32}{'actdb':>11}{'plain':>11}")
    print(*map(line, sorted(timings, key=lambda timing: timing.plain - timing.ours)), sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["small", "large"]:
        main(name)

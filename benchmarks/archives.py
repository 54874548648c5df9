"""A scan of the same photographs and labels from a folder, from tars and from Parquet, taking turns.

python benchmarks/archives.py [1000]
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import webdataset
from photographs import WEIGHTS, photographs
from timing import actdb_command, alternating

SHARDS, CLASSES = 2, 10


def pack(files: list[Path], scratch: Path) -> None:
    labels = [number % CLASSES for number in range(len(files))]
    for form in ("folder", "tar", "parquet"):
        (scratch / form).mkdir()
    with webdataset.ShardWriter(str(scratch / "tar" / "%d.tar"), maxcount=len(files) // SHARDS, verbose=0) as shards:
        for file, label in zip(files, labels, strict=True):
            shards.write({"__key__": file.stem, "jpg": file.read_bytes(), "cls": label})
            (scratch / "folder" / str(label)).mkdir(exist_ok=True)
            (scratch / "folder" / str(label) / file.name).write_bytes(file.read_bytes())
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(CLASSES)})
    pictures = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
    whole = datasets.Dataset.from_dict({"image": pictures, "label": labels}, features)
    for number in range(SHARDS):
        whole.shard(SHARDS, number).to_parquet(scratch / "parquet" / f"{number}.parquet", batch_size=100)


def scan(source: Path) -> None:
    (db := source.with_suffix(".duckdb")).unlink(missing_ok=True)
    actdb_command("ingest", "images", source, "--labels", source, "--weights", WEIGHTS, "--db", db)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        pack(sorted(photographs(int(sys.argv[1]) if sys.argv[1:] else 1000)[0].iterdir()), Path(name))
        times = alternating({form: partial(scan, Path(name, form)) for form in ("folder", "tar", "parquet")}, 3)
    for form, seconds in times.items():
        print(f"{form}: {seconds:.1f} s, {seconds / times['folder']:.2f}x the folder's time")

"""Explaining ResNet-18's units beside plain forward and backward passes, and what keeping maps costs a scan.

python benchmarks/explain.py units|maps [--images 5000] [--rounds 3]
"""

import argparse
import shutil
from functools import partial
from itertools import batched
from pathlib import Path

import timm
import torch
from photographs import DATA, WEIGHTS, photographs
from PIL import Image
from timing import actdb_command, alternating

import actdb

MODEL = "timm/resnet18.a1_in1k"


def plain_passes(paths: list[Path]) -> None:
    """It is spared its imports."""
    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for batch in batched(paths, 16, strict=False):
        model(torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])).sum().backward()


def units(folder: Path, rounds: int) -> None:
    scanned, db = DATA / "explain-scan.duckdb", DATA / "explain.duckdb"
    scanned.unlink(missing_ok=True)
    actdb_command("ingest", "images", folder, "--model", MODEL, "--layer", "layer4", "--db", scanned)

    def explain(count: int) -> None:
        shutil.copyfile(scanned, db)
        actdb_command("ingest", "attributions", *(f"--unit=layer4:{108 + n}" for n in range(count)), "--db", db)

    explain(1)
    names = actdb.open(db).query("SELECT DISTINCT file_name FROM attributions")[0].to_pylist()
    contestants = {"plain passes": partial(plain_passes, [folder / name for name in names])}
    times = alternating(
        contestants | {"one unit": partial(explain, 1), "eight units": partial(explain, 8)}, rounds, False
    )
    for name, seconds in times.items():
        print(f"{name}: {seconds:.1f} s, {seconds / times['plain passes']:.2f}x the passes over {len(names)} images")


def maps(folder: Path, rounds: int) -> None:
    def scan(option: str) -> None:
        (db := DATA / f"scan{option}.duckdb").unlink(missing_ok=True)
        actdb_command("ingest", "images", folder, "--weights", WEIGHTS, option, "--db", db)

    for option, seconds in alternating(
        {each: partial(scan, each) for each in ("--no-maps", "--maps")}, rounds, False
    ).items():
        print(f"{option}: {seconds:.1f} s, {(DATA / f'scan{option}.duckdb').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["units", "maps"])
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    (units if asked.what == "units" else maps)(photographs(asked.images)[0], asked.rounds)

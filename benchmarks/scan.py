"""The whole `actdb ingest images` command beside its baselines, taking turns, with nothing cached.

    python benchmarks/scan.py inception [--images 5000] [--baseline-images 5000] [--rounds 3]
    python benchmarks/scan.py resnet50|vit|dinov2 [--images 5000] [--baseline-images 5000]
    python benchmarks/scan.py inception --images 50000 --baseline-images 0 --rounds 1
    python benchmarks/scan.py inception --gpu

The last index of each is left in data/benchmarks, for questions.py.
"""

import argparse
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from photographs import DATA, WEIGHTS, photographs
from timing import actdb_command, process

from actdb.ingest.devices import cores

MODELS = {
    "resnet50": ("timm/resnet50.a1_in1k", "layer3"),
    "vit": ("google/vit-base-patch16-224", "vit.layers.8"),
    "dinov2": ("facebook/dinov2-small", "encoder.layer.8"),
}
TUNING_IMAGES = 64


def baseline_rate(kind: str, folder: Path, count: int, *arguments: object) -> float:
    script = Path(__file__).with_name("baselines.py")
    return float(process(sys.executable, script, kind, folder, count, *arguments).output.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=["inception", *MODELS])
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--baseline-images", type=int, help="the first so many; a baseline's rate is steady")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--semanticlens-batch", type=int, help="default: the best of 1 to 32, found first")
    parser.add_argument("--gpu", action="store_true", help="for inception: actdb and the recipe both on CUDA")
    options = parser.parse_args()
    folder, labels = photographs(options.images)
    count = options.images if options.baseline_images is None else options.baseline_images

    baselines = {}
    if options.model == "inception":
        model = ["--weights", WEIGHTS]
        if count and options.gpu:
            baselines = {
                "study recipe": ("recipe", 100, "cuda"),
                "study recipe, a loader process a core": ("recipe", 100, "cuda", cores()),
            }
        elif count:
            batch = options.semanticlens_batch or max(
                (1, 2, 4, 8, 16, 32), key=lambda size: baseline_rate("semanticlens", folder, TUNING_IMAGES, size)
            )
            baselines = {"study recipe": ("recipe", 100), f"SemanticLens, batch {batch}": ("semanticlens", batch)}
    else:
        name, layer = MODELS[options.model]
        model = ["--model", name, "--layer", layer]
        baselines = {"hook loop": ("hooks", 32, name, layer)} if count else {}

    model += ["--device", "cuda" if options.gpu else "cpu"]
    db = DATA / f"{options.model}{options.images}.duckdb"
    rates: dict[str, list[float]] = {name: [] for name in ("actdb", *baselines)}
    for _ in range(options.rounds):
        db.unlink(missing_ok=True)
        with TemporaryDirectory() as cache:
            ours = actdb_command("ingest", "images", folder, "--labels", labels, *model, "--db", db, ACTDB_CACHE=cache)
        rates["actdb"].append(options.images / ours.seconds)
        print(f"actdb: {ours.seconds:.1f} s, {rates['actdb'][-1]:.1f} images/s, {ours.megabytes:.0f} MB", flush=True)
        for name, (kind, *arguments) in baselines.items():
            rates[name].append(baseline_rate(kind, folder, count, *arguments))
            print(f"{name}: {rates[name][-1]:.2f} images/s", flush=True)
    for name in baselines:
        ours, theirs = median(rates["actdb"]), median(rates[name])
        print(f"Medians: {ours:.1f} against {theirs:.2f} images/s, {ours / theirs:.2f}x {name}")


if __name__ == "__main__":
    main()

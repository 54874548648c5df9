"""Starting an engine. An exported graph is cached with its description, so the next scan does not even import torch."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from socket import gethostname

from actdb.errors import UserError
from actdb.files import cache_folder, file_sha256, fingerprint, replacing
from actdb.geometry import Preprocessing
from actdb.ingest.devices import means_cpu
from actdb.ingest.models.engines import ONNX_RUNTIME, Engine, Gives, library_versions, onnx_run
from actdb.ingest.models.model import Model
from actdb.ingest.models.response import first_difference

GRAPHS_KEPT = 8


def start_engine(
    model: Model, layers: Sequence[str], device: str, eager: bool = False, gives: Gives = "extremes"
) -> Engine:
    # A graph depends on our code for the model too, and the user's own code cannot be known to be the same.
    ours = [file_sha256(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    key = fingerprint([model.files_fingerprint, list(layers), gives, library_versions(model), ours])
    cached = None if model.kind == "python" else cache_folder() / "graphs" / f"{key}.onnx"
    engine = cached_engine(cached) if cached and not eager and means_cpu(device) else None
    if engine is None:
        from actdb.ingest.models.building import build_engine

        engine, graph = build_engine(model, layers, device, eager, gives)
        if cached and graph:
            keep_graph(cached, graph, engine)
    # A library may have changed, and a cluster's worker may have other code under the same names.
    if model.response and (module := first_difference(model.response, engine.response)):
        raise UserError(
            f"On {gethostname()}, {model.name} computes other values than it did, first in {module}, though its "
            "weights are the same. Use the code and libraries that it had then, or scan into another index with --db."
        )
    return engine


def cached_engine(path: Path) -> Engine | None:
    try:
        about = json.loads(path.with_suffix(".json").read_bytes())
        if file_sha256(path) != about["sha256"]:
            return None
        graph = path.read_bytes()
    except OSError, ValueError:
        return None
    with suppress(OSError):
        path.touch()
    described = Preprocessing(**about["preprocessing"]), about["layers"], about["response"]
    return Engine(onnx_run(graph), 1, lambda: ONNX_RUNTIME, *described)


def keep_graph(path: Path, graph: bytes, engine: Engine) -> None:
    with suppress(OSError):  # A full or read-only cache only costs the next start some seconds.
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(graph)
        about = {"sha256": file_sha256(path), "preprocessing": vars(engine.preprocessing), "layers": engine.layers}
        path.with_suffix(".json").write_text(json.dumps(about | {"response": engine.response}))
        for old in sorted(path.parent.glob("*.onnx"), key=lambda file: -file.stat().st_mtime)[GRAPHS_KEPT:]:
            old.unlink()
            old.with_suffix(".json").unlink(missing_ok=True)

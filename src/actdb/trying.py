"""`actdb.try_input`, which runs the model and draws the result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.files import check_output, replacing
from actdb.index.connection import index_path
from actdb.ingest.explain.trials import Trial, run_trials
from actdb.messages import say
from actdb.render.trial_page import draw_trials

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def try_input(
    given: Any,
    units: Sequence[str] | str,
    output: str | os.PathLike[str] | None = None,
    *,
    scan: str | None = None,
    model: Any = None,
    weights: str | os.PathLike[str] | None = None,
    sae: Any = None,
    download: bool = False,
    db: str | os.PathLike[str] | None = None,
) -> list[Trial]:
    """Do what `actdb try` does. `given` is a text for a scan of text, and otherwise a picture or its path."""
    if path := Path(output).expanduser() if output else None:
        check_output(path, index_path(db))
        if path.suffix.lower() not in FORMATS:
            raise UserError(f"A trial is drawn as a .png or a .jpg, and {path.name} is neither.")
        if isinstance(given, str | os.PathLike) and os.path.realpath(given) == os.path.realpath(path):
            raise UserError(f"{path.name} is the picture itself. Name another file with -o.")
    trials, layers, seen = run_trials(given, units, scan, db, model=model, weights=weights, sae=sae, download=download)
    if path:
        with replacing(path) as draft:
            draw_trials([vars(trial) for trial in trials], layers, seen).save(draft, FORMATS[path.suffix.lower()])
        say(f"Wrote {path}.")
    return trials

"""Adding what explains a scanned unit: the model's weights, drawn shapes and attributions."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Db, ingest_app

Scan = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the default or only scan.")]
MovedWeights = Annotated[Path | None, typer.Option(metavar="FILE", help="The scan's weights, if the file has moved.")]


@ingest_app.command("weights")
def ingest_weights(scan: Scan = None, weights: MovedWeights = None, db: Db = None) -> None:
    """Store every weight of a scan's InceptionV1, for the view connections, unit_inputs and unit_readers.

    They add about 30 MB, cover the layers that were not scanned too, and serve every scan of the same model.

    \b
      actdb ingest weights
      actdb query unit_inputs unit=4e:55
    """
    import actdb

    actdb.ingest_weights(scan=scan, weights=weights, db=db)

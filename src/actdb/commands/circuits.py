"""Adding what explains a scanned unit: the model's weights, drawn shapes and attributions."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Cluster, Db, Device, Download, ingest_app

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


@ingest_app.command("shapes")
def ingest_shapes(
    scan: Scan = None,
    rotations: Annotated[int, typer.Option(metavar="N", help="Draw each shape at N evenly spaced angles.")] = 1,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Default: shapes, or shapes-N-angles.")] = None,
    model: Annotated[str | None, typer.Option(help="The scan's model, if it has moved or is your own code.")] = None,
    weights: MovedWeights = None,
    download: Download = False,
    device: Device = "auto",
    db: Db = None,
) -> None:
    """Run a scan's model and layers over line drawings on grey, as a probe set for probe_responses.

    The shapes are V, triangle, X, square, O, disc and blank, each in 4 sizes, 2 line widths and 2 colours.

    \b
      actdb ingest shapes
      actdb query probe_responses unit=4e:55
    """
    import actdb

    actdb.ingest_shapes(
        scan=scan,
        rotations=rotations,
        dataset=dataset,
        model=model,
        weights=weights,
        download=download,
        device=device,
        db=db,
    )


@ingest_app.command("attributions")
def ingest_attributions(
    unit: Annotated[list[str], typer.Option(metavar="LAYER:CHANNEL", help="Repeat for several: they share one pass.")],
    scan: Scan = None,
    weights: MovedWeights = None,
    device: Device = "auto",
    cluster: Cluster = None,
    db: Db = None,
) -> None:
    """Store what each input channel added to a unit of InceptionV1, at its max and its min in every image.

    It reads the originals again. Run it again to resume, or to cover images added to the scan since. The inputs of a
    unit in a 3x3 or 5x5 branch are the channels of that branch's bottleneck.

    \b
      actdb ingest attributions --unit 4e:55
      actdb query weighted_inputs unit=4e:55 containing=cat
    """
    import actdb

    actdb.ingest_attributions(unit, scan=scan, weights=weights, device=device, cluster=cluster, db=db)

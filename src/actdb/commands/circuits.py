"""Explaining a scanned unit, by the model's weights, drawn shapes, attributions, or a trial on one input."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Cluster, Db, Device, Download, app, ingest_app

Scan = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the default or only scan.")]
MovedModel = Annotated[str | None, typer.Option(help="The scan's model, if it has moved or is your own code.")]
MovedSae = Annotated[list[str] | None, typer.Option(metavar="FOLDER", help="An SAE of the scan, if it has moved.")]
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
    model: MovedModel = None,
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
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="LAYER", help="An earlier layer or SAE. Default: the one just before."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="The strongest inputs at each pole. Default: 200.")
    ] = None,
    all_inputs: Annotated[
        bool, typer.Option("--all", help="Every input: the default for InceptionV1 without --from.")
    ] = False,
    effects: Annotated[bool, typer.Option(help="Also silence the unit on its top 50 inputs, for unit_effects.")] = True,
    scan: Scan = None,
    model: MovedModel = None,
    weights: MovedWeights = None,
    sae: MovedSae = None,
    download: Download = False,
    device: Device = "auto",
    cluster: Cluster = None,
    db: Db = None,
) -> None:
    """Explain a unit: store what feeds it, its facets, its heat maps, and what it does to the model's outputs.

    It runs the scan's model again, on the original pictures or the stored text. Run it again to resume, or to cover
    what was added to the scan since.

    \b
      actdb ingest attributions --unit 4e:55
      actdb query weighted_inputs unit=4e:55 containing=cat
      actdb sheet facet_images unit=4e:55 --heat
      actdb query unit_effects unit=4e:55
    """
    import actdb

    actdb.ingest_attributions(
        unit,
        source=source,
        top=top,
        all_inputs=all_inputs,
        effects=effects,
        scan=scan,
        model=model,
        weights=weights,
        sae=sae,
        download=download,
        device=device,
        cluster=cluster,
        db=db,
    )


@app.command("try")
def try_input(
    given: Annotated[str, typer.Argument(metavar="PICTURE_OR_TEXT", help="A picture's file, or a sentence in quotes.")],
    unit: Annotated[list[str], typer.Option(metavar="LAYER:CHANNEL", help="Repeat for several of one scan.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Draw the maps as a PNG or JPEG.")
    ] = None,
    scan: Scan = None,
    model: MovedModel = None,
    weights: MovedWeights = None,
    sae: MovedSae = None,
    download: Download = False,
    db: Db = None,
) -> None:
    """Show a unit's value on one picture or sentence, and how that would rank in the scan. The index is not changed.

    \b
      actdb try photo.jpg --unit 4e:55 -o heat.png
      actdb try "I would not hesitate" --unit mlp3:1605
    """
    import actdb

    for trial in actdb.try_input(
        given, unit, output, scan=scan, model=model, weights=weights, sae=sae, download=download, db=db
    ):
        print(trial)

"""Scanning pictures, and looking inside a model."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import (
    AllowPoorFit,
    BasisNames,
    ClassDepth,
    Cluster,
    Db,
    Device,
    Directions,
    FileColumn,
    LabelColumn,
    LabelSeparator,
    Saes,
    Weights,
    Yes,
    app,
    asking_first,
    ingest_app,
)

MODEL_HELP = (
    "inceptionv1, inceptionv1-lucent, timm/NAME, torchvision/NAME, a Hugging Face name, a folder, "
    "or package.module:factory."
)


@ingest_app.command("images")
def ingest_images(
    pictures: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="A folder, a .zip, .tar or .parquet, a picture, or a .txt with a file on each line."
        ),
    ],
    labels: Annotated[Path | None, typer.Option(metavar="PATH", help="Labels, as for `actdb ingest labels`.")] = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    class_depth: ClassDepth = None,
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = "inceptionv1",
    weights: Weights = None,
    layer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeat for several. InceptionV1's default is mixed4e.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the folder's name.")] = None,
    scan: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the model's and the dataset's.")] = None,
    maps: Annotated[
        bool | None,
        typer.Option(
            help="Keep heat maps of each unit's 20 strongest images at each pole. Default: as for previews.",
            show_default=False,
        ),
    ] = None,
    previews: Annotated[
        bool | None,
        typer.Option(
            help="Keep a small copy of each picture in the index. Default: as the dataset did last, or else yes."
        ),
    ] = None,
    white: Annotated[
        float | None, typer.Option(metavar="VALUE", help="White in greys of more than 8 bits, such as 4095 for 12.")
    ] = None,
    probe: Annotated[bool, typer.Option("--probe", help="A probe set, which queries take only by name.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the scan's images whose files are gone or damaged.")
    ] = False,
    sae: Saes = None,
    directions: Directions = None,
    name: BasisNames = None,
    allow_poor_fit: AllowPoorFit = False,
    yes: Yes = False,
    device: Device = "auto",
    cluster: Cluster = None,
    db: Db = None,
) -> None:
    """Run a vision model over pictures, and store each channel's max, min, their places and its mean.

    Run it again to resume after a break, to add new pictures, or with another --layer to extend the scan.

    \b
      actdb ingest images val2017 --labels instances_val2017.json
      actdb ingest images photos.zip --model timm/resnet50.a1_in1k --layer layer3 --layer layer4
    """
    import actdb

    ingest = partial(
        actdb.ingest_images,
        pictures,
        labels=labels,
        label_options=actdb.LabelOptions(file_column, label_column, label_separator, class_depth),
        model=model,
        weights=weights,
        layers=layer or (),
        dataset=dataset,
        scan=scan,
        previews=previews,
        maps=maps,
        white=white,
        probe=probe,
        prune=prune,
        sae=sae,
        directions=directions,
        name=name,
        allow_poor_fit=allow_poor_fit,
        device=device,
        cluster=cluster,
        db=db,
    )
    asking_first(ingest, yes)


@app.command()
def layers(model: Annotated[str, typer.Argument(help=MODEL_HELP)], weights: Weights = None, db: Db = None) -> None:
    """List the layers of a vision or language model that can be scanned, in the order that they run.

    \b
      actdb layers timm/resnet18.a1_in1k
      actdb layers gpt2
    """
    import actdb
    from actdb.render.table import table_text

    rows = actdb.list_layers(model, weights=weights)
    print(table_text(list(rows[0]), [list(row.values()) for row in rows]), end="")

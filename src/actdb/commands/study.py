"""The cars-and-animals study, and its report for any unit."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Db, Device, Weights, app

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .html file to write.")]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group",
        metavar="A/B",
        help="Categories to count together. Repeat for several. Default: cat, car/truck/bus and dog where the labels "
        "have them, or else those that the unit prefers.",
    ),
]


@app.command()
def study(
    output: Output = Path("study.html"),
    unit: Annotated[str, typer.Option(metavar="LAYER:CHANNEL", help="The unit to report on.")] = "4e:55",
    weights: Weights = None,
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder or zip, in place of downloading val2017.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Labels, or COCO's annotations zip, in place of downloading it.")
    ] = None,
    group: Groups = None,
    attributions: Annotated[bool, typer.Option(help="Also ask why it fired, which takes a second pass.")] = True,
    scan: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the model's and the dataset's.")] = None,
    device: Device = "auto",
    db: Db = None,
) -> None:
    """Run the cars-and-animals study: download, scan, and write one HTML report beside the published figures.

    It fetches inception5h, COCO val2017 and its annotations (1.1 GB, checked and cached), unless they are given, and
    runs inceptionv1-lucent as the study did. Run it again to resume, or for another unit.

    \b
      actdb study -o study.html
      actdb study --photos val2017 --labels instances_val2017.json --unit 4e:12
    """
    import actdb

    actdb.study(
        output,
        unit=unit,
        weights=weights,
        photos=photos,
        labels=labels,
        groups=group or (),
        attributions=attributions,
        scan=scan,
        device=device,
        db=db,
    )


@app.command()
def report(
    unit: Annotated[str, typer.Argument(metavar="UNIT", help="Such as 4e:55 or layer3:12.")],
    output: Output = Path("report.html"),
    group: Groups = None,
    scan: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the default or only scan.")] = None,
    db: Db = None,
) -> None:
    """Write the study's report for any unit of an index, as one HTML file. No model is needed.

    A section whose data is not in the index says which ingest adds it.

    \b
      actdb report 4e:55 -o report.html
      actdb report layer3:12 --group boat --group car/truck/bus
    """
    import actdb

    actdb.report(unit, output, scan=scan, groups=group or (), db=db)

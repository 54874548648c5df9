"""Scanning text."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from actdb.commands.app import (
    AllowPoorFit,
    BasisNames,
    Cluster,
    Db,
    Device,
    Directions,
    IdColumn,
    LabelColumns,
    Saes,
    SpanColumns,
    TextColumn,
    Yes,
    asking_first,
    ingest_app,
)


@ingest_app.command("text")
def ingest_text(
    corpus: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            help="A folder of text files, a .txt with a document on each line, or a .jsonl, .csv or .parquet.",
        ),
    ],
    model: Annotated[str, typer.Option(help="A causal language model: a Hugging Face name, or a folder.")] = "gpt2",
    layer: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Such as mlp6 or resid8. Repeat for several. Default: the middle neurons."),
    ] = None,
    context: Annotated[
        int | None, typer.Option(metavar="N", help="The most tokens that the model reads at once. Default: 128.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the corpus's name.")] = None,
    scan: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the model's and the dataset's.")] = None,
    text_column: TextColumn = "text",
    id_column: IdColumn = None,
    label_column: LabelColumns = None,
    span_column: SpanColumns = None,
    sae: Saes = None,
    directions: Directions = None,
    name: BasisNames = None,
    allow_poor_fit: AllowPoorFit = False,
    precision: Annotated[
        Literal["float32", "bfloat16"], typer.Option(help="bfloat16 is for a model that would not fit otherwise.")
    ] = "float32",
    bos: Annotated[
        bool | None, typer.Option(help="Put the start-of-text token before each passage. Default: if there is one.")
    ] = None,
    maps: Annotated[
        bool | None, typer.Option(help="Keep each unit's value at every token, in a byte. Default: as before, or yes.")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove the scan's documents that the corpus lacks.")] = False,
    yes: Yes = False,
    device: Device = "auto",
    cluster: Cluster = None,
    db: Db = None,
) -> None:
    """Run a language model over a corpus, and store what each unit did on every passage.

    Run it again to resume after a break, to add new documents, or with another --layer to extend the scan.

    \b
      actdb ingest text articles.jsonl --layer mlp6 --label-column genre --span-column pos
      actdb ingest text notes/ --model EleutherAI/pythia-70m-deduped --sae my-sae/
    """
    import actdb

    ingest = partial(
        actdb.ingest_text,
        corpus,
        model=model,
        layers=layer or (),
        context=context,
        dataset=dataset,
        scan=scan,
        text_column=text_column,
        id_column=id_column,
        label_columns=label_column or (),
        span_columns=span_column or (),
        sae=sae,
        directions=directions,
        name=name,
        allow_poor_fit=allow_poor_fit,
        precision=precision,
        bos=bos,
        maps=maps,
        prune=prune,
        device=device,
        cluster=cluster,
        db=db,
    )
    asking_first(ingest, yes)

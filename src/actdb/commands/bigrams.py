"""The known-bigrams study."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Cluster, Db, Device, ingest_app

Model = Annotated[str, typer.Option(help="A Hugging Face name or a folder. It needs learned positions, as GPT-2 has.")]
Context = Annotated[str, typer.Option(help="The text before each pair, after the start-of-text token.")]
CONTEXT = "He wrote about"


@ingest_app.command()
def bigrams(
    model: Model = "gpt2",
    head: Annotated[int | None, typer.Option(help="The layer-0 head that finds pairs. Default for gpt2: 7.")] = None,
    self_head: Annotated[
        int | None, typer.Option(help="The layer-0 head that attends to the token itself. Default for gpt2: 1.")
    ] = None,
    neuron: Annotated[
        list[int] | None, typer.Option(help="A layer-0 neuron; repeat for more. Default for gpt2: 2946.")
    ] = None,
    margin: Annotated[float, typer.Option(help="Store pairs whose score is this far above the mean.")] = 4,
    vocab: Annotated[int | None, typer.Option(metavar="N", help="Pair only the first N tokens. Default: all.")] = None,
    position: Annotated[int, typer.Option(help="The position that sets each token's LayerNorm scale.")] = 500,
    context: Context = CONTEXT,
    confirm: Annotated[
        bool, typer.Option(help="Run the whole model on every first token. It takes most of the time.")
    ] = True,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the model, and each setting that is not the study's.")
    ] = None,
    device: Device = "auto",
    cluster: Cluster = None,
    db: Db = None,
) -> None:
    """Store the pairs of tokens that a language model expects, and those that a circuit in its layer 0 notices.

    Then ask known_names, explain_bigram or known_bigrams. Running it again resumes it, or fills in what is missing.

    \b
      actdb ingest bigrams
      actdb ingest bigrams --vocab 20000 --run study
      actdb ingest bigrams --neuron 2946 --neuron 2637 --margin 3.5
    """
    from actdb.ingest.bigrams.runs import ingest_bigrams
    from actdb.ingest.bigrams.settings import BigramSettings

    settings = BigramSettings(model, head, self_head, neuron or (), margin, vocab, position, context)
    ingest_bigrams(settings, confirm=confirm, run=run, device=device, cluster=cluster, db=db)


@ingest_app.command()
def phrases(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="UTF-8 text or CSV. Default: a short list of famous names.")
    ] = None,
    model: Model = "gpt2",
    name: Annotated[str | None, typer.Option(help="The list's name. Default: the file's.")] = None,
    context: Context = CONTEXT,
    db: Db = None,
) -> None:
    """Store what every layer-0 neuron does on a list of phrases, and each head's share of it.

    FILE has one known phrase a line, or is a CSV with a column of phrases and a column of known or unknown. If none is
    unknown, the known ones' tokens are shuffled to make some. Phrases that are not two tokens are reported and left
    out. Then ask separating_neurons, neuron_components or head_kernels.

    \b
      actdb ingest phrases
      actdb ingest phrases names.csv --model distilgpt2
    """
    from actdb.ingest.bigrams.phrases import ingest_phrases

    ingest_phrases(file, model=model, name=name, context=context, db=db)

"""What a bigram run is asked to do."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from typing import Any

from actdb.advice import command
from actdb.errors import UserError
from actdb.files import fingerprint
from actdb.ingest.models.language import model_name

STUDY_MODEL = "gpt2"
STUDY_CONTEXT = "He wrote about"
STUDY_CIRCUIT: dict[str, Any] = {"head": 7, "self_head": 1, "neurons": [2946]}
OPTIONS = {"head": "--head", "self_head": "--self-head", "neurons": "--neuron"}
NEURON_LIMIT = 64


@dataclass(frozen=True)
class BigramSettings:
    """The options of `actdb ingest bigrams`. The heads and neurons are the study's for gpt2, and required otherwise."""

    model: str = STUDY_MODEL
    head: int | None = None
    self_head: int | None = None
    neurons: Sequence[int] = ()
    margin: float = 4.0
    vocab: int | None = None
    position: int = 500
    context: str = STUDY_CONTEXT

    def completed(self) -> dict[str, Any]:
        """Every setting, checked as far as it can be without the model, and written in one way only."""
        neurons = list(dict.fromkeys(self.neurons))
        values = asdict(replace(self, model=model_name(self.model), neurons=neurons, margin=float(self.margin)))
        if missing := [key for key in STUDY_CIRCUIT if values[key] in (None, [])]:
            if values["model"] != STUDY_MODEL:
                raise UserError(
                    f"The study's circuit is gpt2's, so {self.model} needs {', '.join(OPTIONS[k] for k in missing)}.\n"
                    f"To find them, run {command('ingest', 'phrases', '--model', self.model)}, then the saved queries "
                    "separating_neurons, neuron_components and head_kernels."
                )
            values |= {key: STUDY_CIRCUIT[key] for key in missing}
        if not math.isfinite(self.margin):
            raise UserError(f"--margin must be a finite number, not {self.margin}.")
        if len(neurons) > NEURON_LIMIT:
            raise UserError(f"A run stores at most {NEURON_LIMIT} neurons. explain_bigram takes any without a run.")
        return values


def check_range(option: str, value: int, low: int, high: int, model: str) -> None:
    if not low <= value <= high:
        raise UserError(f"{option} must be from {low} to {high} for {model}, not {value}.")


def default_run_name(settings: dict[str, Any]) -> str:
    """The model, then each setting that is not the study's, so that other settings make another run."""
    study = BigramSettings().completed()
    words = {
        "head": f"head{settings['head']}",
        "self_head": f"self{settings['self_head']}",
        "neurons": "neuron" + "+".join(map(str, settings["neurons"])),
        "margin": f"margin{settings['margin']:g}",
        "vocab": f"vocab{settings['vocab']}",
        "position": f"position{settings['position']}",
        "context": f"context{fingerprint(settings['context'])[:6]}",
    }
    return "-".join([PurePath(settings["model"]).name, *(w for key, w in words.items() if settings[key] != study[key])])


def checked_name(name: str, option: str) -> str:
    if not name.strip() or not name.isprintable():
        raise UserError(f"{name!r} cannot be a name. Give {option} some printable text.")
    return name.strip()

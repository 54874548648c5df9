"""What can be shown of a unit. The report and the explorer's unit page both ask their questions from this list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from actdb.index.shown_sql import call

Layer = Mapping[str, Any]  # A row of the view layers.

FILTERS = ("containing", "excluding")


def is_text(layer: Layer) -> bool:
    return bool(layer["centres"] == "tokens")


def is_explained(layer: Layer) -> bool:
    """The explorer adds this to the row, for the unit that it shows. A report has fuller sections of its own."""
    return bool(layer.get("is_explained"))


@dataclass(frozen=True)
class Column:
    """`shows` is 'text', 'list', 'token', 'unit', or a pattern for a number. One with `bar` has a bar beside it."""

    heading: str
    name: str
    shows: str = ""
    bar: bool = False


@dataclass(frozen=True)
class UnitPanel:
    """`follows` names the reader's settings that the query takes. One with `columns` is shown as a plain table."""

    query: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    follows: tuple[str, ...] = ()
    tail: str = ""
    applies: Callable[[Layer], bool] = lambda layer: True
    title: str = ""
    about: str = ""
    columns: tuple[Column, ...] = ()

    def sql(self, layer: Layer, unit: str, settings: Mapping[str, Any] | None = None, **arguments: Any) -> str:
        followed = {name: value for name, value in (settings or {}).items() if name in self.follows}
        named = {**self.arguments, **followed, **arguments, "scan": layer["scan"]}
        query = self.query
        if query == "top_images":
            query = (
                "top_peaks"
                if named.get("peak_on") or named.get("peak_off")
                else "top_passages"
                if is_text(layer)
                else query
            )
        return call(query, unit, **named) + self.tail


RANKING = ("k", *FILTERS, "peak_on", "peak_off")
TOKEN, UNIT = Column("token", "token", "token"), Column("unit", "channel", "unit")

PANELS = {
    "highest": UnitPanel("top_images", {"pole": "max"}, RANKING),
    "lowest": UnitPanel("top_images", {"pole": "min"}, RANKING),
    "quantiles": UnitPanel("quantile_samples", {}, ("pole", *FILTERS)),
    "histogram": UnitPanel("value_histogram", {}, ("pole",)),
    "shares": UnitPanel("label_shares", {}, ("pole",)),
    "preferred": UnitPanel("unit_categories", {"k": 8}, ("pole",)),
    "common": UnitPanel("common_labels", {"k": 60}, ("pole", *FILTERS)),
    "under": UnitPanel("categories_under_peak", {"k": 200}, ("pole", *FILTERS)),
    "similar": UnitPanel("similar_units", {"k": 8}, ("pole",)),
    "inputs": UnitPanel("unit_inputs", {"k": 8}, ("sign",)),
    "readers": UnitPanel("unit_readers", {"k": 8}, ("sign",)),
    "facets": UnitPanel(
        "unit_facets",
        {"k": 3},
        applies=is_explained,
        title="Its facets",
        about="Groups of its top inputs that are fed by different units. One row means that no split was clear.",
        columns=(
            Column("facet", "facet"),
            Column("labels", "labels", "list"),
            Column("own inputs", "own_inputs", "list"),
            Column("size", "images"),
        ),
    ),
    "facet_inputs": UnitPanel("facet_images"),
    "sources": UnitPanel("weighted_inputs", {"k": 8, "strongest": 200}),
    **{
        f"effects_{effect}": UnitPanel(
            "unit_effects",
            {"k": 8},
            tail=f" WHERE effect = '{effect}'",
            applies=is_explained,
            title=f"Outputs it {effect}",
            about="What it adds to each output, found by silencing it on its top inputs.",
            columns=(
                Column("output", "output", "text"),
                Column("probability", "probability_change", "+.1%", True),
                Column("logit", "logit_change", "+.2f"),
            ),
        )
        for effect in ("promotes", "suppresses")
    },
    "tokens": UnitPanel(
        "top_tokens",
        {"k": 10},
        ("pole", *FILTERS),
        applies=is_text,
        title="Tokens it fires on",
        about="Each token’s share of the strongest peaks, beside what chance would give.",
        columns=(
            TOKEN,
            Column("share", "share", ".0%", True),
            Column("chance", "chance_share", ".1%"),
            Column("top", "top_value"),
        ),
    ),
    **{
        effect: UnitPanel(
            "unit_logits",
            tail=f" WHERE effect = '{effect}'",
            applies=is_text,
            title=f"Tokens it {effect}",
            about="What it adds to the next token’s logit, by the direct path alone.",
            columns=(TOKEN, Column("logit", "logit", "+.2f", True)),
        )
        for effect in ("promotes", "suppresses")
    },
    "cofiring": UnitPanel(
        "cofiring_features",
        {"k": 8},
        applies=lambda layer: layer["is_sparse"],
        title="Features that fire with it",
        about="How often each is active where this one is, beside what chance would give.",
        columns=(
            UNIT,
            Column("overlap", "jaccard", ".2f", True),
            Column("share", "share", ".0%"),
            Column("chance", "chance_share", ".1%"),
        ),
    ),
    "nearest": UnitPanel(
        "nearest_units",
        {"k": 4},
        applies=lambda layer: layer["basis"] != "channels" or (is_text(layer) and layer["layer"].startswith("mlp")),
        title="Nearest by direction",
        about="The cosine between two directions, beside that of a usual unit and its nearest.",
        columns=(UNIT, Column("cosine", "cosine", ".2f", True), Column("usual", "usual_cosine", ".2f")),
    ),
}


def table_panels(layer: Layer) -> dict[str, UnitPanel]:
    return {name: panel for name, panel in PANELS.items() if panel.columns and panel.applies(layer)}

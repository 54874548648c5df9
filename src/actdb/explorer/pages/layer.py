"""A layer's channels as cards, sorted and filtered."""

from actdb.errors import UserError, nearest
from actdb.explorer.cards import LAYERS, add_crops, categories_of
from actdb.explorer.panels import Args, Context, argument, choice, count, fetch, fetch_all
from actdb.index.connection import Connection
from actdb.index.resolver import scanned_layers
from actdb.index.shown_sql import as_sql, call
from actdb.render.tiles import Row

CARDS = 48
# Each way to sort, with its label and the column that it ranks by.
SORTS = {
    "channel": ("Channel", None),
    "selectivity": ("Category selectivity", "selectivity"),
    "mixed": ("Mixed selectivity", "mixed_selectivity"),
    "top": ("Highest value", "top"),
    "quiet": ("Fires least", "firing_share"),
    "density": ("Density", "density"),
    "border": ("Peaks on the border", "border_share"),
    "duplicate": ("Most like another", "closest_correlation"),
}
SHOWN = {"all": None, "live": "NOT d.is_dead", "dead": "d.is_dead", "noted": "d.note IS NOT NULL"}
# By how many groups of categories are named: the query, its score, and the fewest images that the score rests on.
RANKINGS = {
    1: ("category_units", "auroc", "least(r.images_with, r.images_without)"),
    2: ("mixed_units", "mixed_selectivity", "least(r.first_images, r.second_images, r.neither_images)"),
}


def page(connection: Connection, args: Args) -> Context:
    layers = fetch(connection, LAYERS).required()
    if not layers:
        return {"template": "no_scans.html"}
    layer = chosen_layer(connection, layers, args.get("scan"), args.get("layer"))
    settings = {
        "sort": choice(args, "sort", *SORTS),
        "show": choice(args, "show", *SHOWN),
        "pole": choice(args, "pole", "max", "min"),
        "prefers": argument(args, "prefers", "VARCHAR[]"),
        "also": argument(args, "also", "VARCHAR[]"),
        "least": argument(args, "least", "DOUBLE"),
        "page": count(args, "page", 1, 10**6),
    }
    panels = fetch_all(connection, units=listing(layer, settings), categories=categories_of(layer["dataset"]))
    rows = panels["units"].rows
    crops = add_crops(connection, rows, layer["scan"], [layer["layer"]], size=112, pole=settings["pole"])
    sorts = [(name, label) for name, (label, _) in SORTS.items() if name != "density" or layer["is_sparse"]]
    pages = -(-rows[0]["total"] // CARDS) if rows else 0
    return panels | settings | {"layers": layers, "layer": layer, "crops": crops, "sorts": sorts, "pages": pages}


def chosen_layer(
    connection: Connection, layers: list[Row], scan: str | None, name: str | None, branches: bool = False
) -> Row:
    """A page has a choice of scans, so where several fit it starts with the likeliest."""
    rows = {(row["scan"], row["layer"]): row for row in layers if not scan or row["scan"] == scan}
    if not rows:
        raise UserError(f"Unknown scan {scan!r}. Nearest: {nearest(str(scan), (row['scan'] for row in layers))}.")
    for key in scanned_layers(connection, name, branches) if name else rows:
        if key in rows:
            return rows[key]
    raise UserError(f"Unknown layer {name!r}. Nearest: {nearest(str(name), (layer for _, layer in rows))}.")


def listing(layer: Row, settings: Context) -> str:
    """`score` is what the cards are ranked by: the named categories if there are any, or else the sort."""
    name, scan, pole, sort = layer["layer"], layer["scan"], settings["pole"], settings["sort"]
    groups = ["/".join(group) for group in (settings["prefers"], settings["also"]) if group]
    selectivity = "min_selectivity" if pole == "min" else "selectivity"
    column = selectivity if sort == "selectivity" else SORTS[sort][1]
    score, joined, order = f"d.{column}" if column else "NULL", "", "score" if sort == "quiet" else "score DESC"
    support, total = "NULL", "count(*) OVER ()"
    if groups:
        query, column, support = RANKINGS[len(groups)]
        # Unless some cards are left out, only those up to this page need a score, which is far quicker.
        k = settings["page"] * CARDS if settings["show"] == "all" and settings["least"] is None else None
        total = str(layer["channels"]) if k else total
        ranking = call(query, name, *groups, k=k, pole=pole, min_images=1, scan=scan).removeprefix("FROM ")
        score, joined, order = f"r.{column}", f"\nJOIN {ranking} r USING (channel)", "score DESC"
    tests = [SHOWN[settings["show"]]] if SHOWN[settings["show"]] else []
    if settings["least"] is not None:
        is_ranked_so = groups or (sort, pole) == ("mixed", "max")
        tests.append(f"{score if is_ranked_so else f'd.{selectivity}'} >= {as_sql(settings['least'])}")
    where = f"\nWHERE {' AND '.join(map(str, tests))}" if tests else ""
    offset = f" OFFSET {(settings['page'] - 1) * CARDS}" if settings["page"] > 1 else ""
    return (
        f"SELECT d.*, {score} AS score, {support} AS support, {total} AS total\n"
        f"{call('describe_units', name, scan=scan)} d"
        f"{joined}{where}\nORDER BY {order}, channel LIMIT {CARDS}{offset}"
    )

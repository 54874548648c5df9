"""One passage: a unit's value at each token, and the units that it drives most."""

from actdb.errors import UserError
from actdb.explorer.cards import LAYERS, add_crops
from actdb.explorer.pages.layer import chosen_layer
from actdb.explorer.panels import Args, Context, add_pictures, argument, choice, fetch_all
from actdb.index.connection import Connection
from actdb.index.resolver import unit_parts
from actdb.index.shown_sql import as_sql, call
from actdb.render.crops import TileStyle
from actdb.render.excerpts import read_excerpts

UNITS = 12


def page(connection: Connection, args: Args) -> Context:
    key, unit, pole = argument(args, "key", "BIGINT", -1), args.get("unit"), choice(args, "pole", "max", "min")
    found = fetch_all(connection, passage=f"FROM passages WHERE passage_key = {key}", layers=LAYERS)
    held = {row["scan"]: row for row in found["passage"].required()}
    if not held:
        raise UserError(f"The index has no passage with passage_key {args.get('key', '')!r}. Search for its document.")
    layers = [row for row in found["layers"].rows if row["scan"] in held]
    name = unit_parts(connection, unit)[0] if unit else args.get("layer")
    layer = chosen_layer(connection, layers, args.get("scan"), name)
    scan, this, passage = layer["scan"], f"\nWHERE passage_key = {key}", held[layer["scan"]]

    panels = fetch_all(
        connection,
        units=call("image_units", str(key), layer["layer"], k=UNITS, pole=pole, scan=scan),
        peak=call("top_passages", unit, k=None, pole=pole, scan=scan) + this if unit else None,
        neighbours=f"SELECT passage_key, char_start FROM passages WHERE scan = {as_sql(scan)} "
        f"AND document_key = {passage['document_key']}\n"
        f"AND (char_end = {passage['char_start']} OR char_start = {passage['char_end']}) ORDER BY char_start",
    )
    peak = next(iter(panels["peak"].required()), None)
    [excerpt] = read_excerpts(connection, [peak or {"passage_key": key, "scan": scan}])
    add_pictures(connection, panels["units"].rows, TileStyle())
    crops = add_crops(connection, panels["units"].rows, scan, [layer["layer"]], size=80, k=3, pole=pole)
    shown = {"excerpt": excerpt, "row": passage, "crops": crops, "layers": layers, "layer": layer, "pole": pole}
    return found | panels | shown

"""One photograph: its objects, a unit's peak, and the units that it drives most."""

from actdb.errors import UserError
from actdb.explorer.cards import LAYERS, add_crops
from actdb.explorer.pages.layer import chosen_layer
from actdb.explorer.panels import Args, Context, add_pictures, argument, choice, fetch_all, inline_pictures
from actdb.index.connection import Connection
from actdb.index.resolver import unit_parts
from actdb.index.shown_sql import call
from actdb.render.crops import TileStyle
from actdb.render.tiles import read_tiles

UNITS = 12
LONGEST_SIDE = 1280
# Two sources that both mark a category would show each object twice.
ONE_SOURCE = "QUALIFY source = arg_max(source, (mask_pixels IS NOT NULL, source)) OVER (PARTITION BY category)"
LARGEST_FIRST = "ORDER BY width * height DESC, object_key LIMIT 500"


def page(connection: Connection, args: Args) -> Context:
    key, unit, pole = argument(args, "key", "BIGINT", -1), args.get("unit"), choice(args, "pole", "max", "min")
    found = fetch_all(
        connection,
        image=f"FROM images WHERE image_key = {key}",
        objects=f"FROM objects WHERE image_key = {key}\n{ONE_SOURCE}\n{LARGEST_FIRST}",
        layers=LAYERS,
    )
    if not found["image"].required():
        raise UserError(
            f"The index has no image with image_key {args.get('key', '')!r}. Search for its file name instead."
        )
    [image] = found["image"].rows
    layers = [row for row in found["layers"].rows if row["dataset"] == image["dataset"]]
    if not layers:
        raise UserError(f"No scan holds {image['file_name']}. Make one with `actdb ingest images FOLDER`.")
    name = unit_parts(connection, unit)[0] if unit else args.get("layer")
    layer = chosen_layer(connection, layers, args.get("scan"), name, branches=bool(unit))
    scan, this = layer["scan"], f"\nWHERE image_key = {key}"
    panels = fetch_all(
        connection,
        units=call("image_units", str(key), layer["layer"], k=UNITS, pole=pole, scan=scan),
        peak=call("top_images", unit, k=None, pole=pole, scan=scan) + this if unit else None,
        under=call("objects_under_peak", unit, k=None, pole=pole, scan=scan) + this
        if unit and found["objects"].rows
        else None,
    )
    peak = next(iter(panels["peak"].required()), None)
    [tile] = read_tiles(connection, [peak or {"image_key": key, "scan": scan}], whole=True)
    side = min(max(image["width"], image["height"], 640), LONGEST_SIDE)
    [photograph], problem = inline_pictures(connection, [tile], TileStyle(side, whole=True, outline=True, boxes=False))
    add_pictures(connection, panels["units"].rows, TileStyle(80))
    crops = add_crops(connection, panels["units"].rows, scan, [layer["layer"]], size=80, k=3, pole=pole)
    shown = {"photograph": photograph, "window": tile.window, "problem": problem, "crops": crops}
    return found | panels | shown | {"layers": layers, "layer": layer, "pole": pole}

"""Reading a result's rows as tiles: which image each one means, and which place in it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from actdb.errors import UserError
from actdb.index import places
from actdb.index.connection import Connection

Row = dict[str, Any]
POLES = ("max", "min")


@dataclass(frozen=True)
class Tile:
    """`peak` and `window` are in the upright original's pixels. There is no peak with no grid, or in silence."""

    row: Row
    image: Row
    scan: str
    peak: tuple[float, float] | None
    window: tuple[float, float, float, float]
    value: Any
    heat: Row | None = None  # Its layer's row, with the `map` and its `scale`.


def read_tiles(connection: Connection, rows: Sequence[Row], pole: str | None = None, whole: bool = False) -> list[Tile]:
    """With `whole`, rows need not name a peak."""
    if not rows:
        return []
    keys = image_keys(connection, rows)
    prefix = peak_prefix(rows[0].keys(), pole, whole)
    by_pixel = prefix == "peak" and {"peak_x", "peak_y"} <= rows[0].keys()
    by_cell = prefix is not None and not by_pixel

    def has_cell(row: Row) -> bool:
        return by_cell and (row[f"{prefix}_row"], row[f"{prefix}_col"]) != (None, None)

    cells = [
        (key, whole_number(row, f"{prefix}_row"), whole_number(row, f"{prefix}_col")) if has_cell(row) else (key, 0, 0)
        for key, row in zip(keys, rows, strict=True)
    ]
    images = places.images_by_key(connection, set(keys))
    candidates = defaultdict(list)
    for place in places.cell_places(connection, set(cells)):
        candidates[place["image_key"], place["cell_row"], place["cell_col"]].append(place)

    tiles = []
    for row, cell in zip(rows, cells, strict=True):
        place = matching_place(row, cell, candidates[cell], by_cell)
        x, y = (place["x"], place["y"]) if has_cell(row) else (None, None)
        if by_pixel and row["peak_x"] is not None:
            x, y = whole_number(row, "peak_x"), whole_number(row, "peak_y")
        peak = None if x is None or y is None else (x + 0.5, y + 0.5)
        window = place["view_x"], place["view_y"], place["view_width"], place["view_height"]
        value = row.get(f"{prefix}_value", row.get("value"))
        tiles.append(Tile(row, images[cell[0]], place["scan"], peak, window, value))
    return tiles


def unit_in(row: Row) -> tuple[str, int] | None:
    """The layer and channel that a row names, if it does."""
    is_named = isinstance(row.get("layer"), str) and type(row.get("channel")) is int and abs(row["channel"]) < 2**31
    return (row["layer"], row["channel"]) if is_named else None


def whole_number(row: Row, column: str) -> int:
    try:
        number = int(row[column])
    except TypeError, ValueError, OverflowError:
        number = None
    if number is None or abs(number) >= 2**31:
        raise UserError(f"The column {column} must hold whole numbers, but one row has {row[column]!r}.")
    return number


def image_keys(connection: Connection, rows: Sequence[Row]) -> list[int]:
    if "image_key" in rows[0]:
        return [whole_number(row, "image_key") for row in rows]
    if "file_name" not in rows[0]:
        raise UserError(
            f"A sheet needs an image_key or file_name column, or a passage_key. This query gives: {', '.join(rows[0])}."
        )
    found: dict[tuple[str | None, str], set[int]] = defaultdict(set)
    for scan, file_name, key in places.keys_of_files(connection, {str(row["file_name"]) for row in rows}):
        found[None, file_name].add(key)
        found[scan, file_name].add(key)
    keys: list[int] = []
    for row in rows:
        matches = found[row.get("scan"), str(row["file_name"])]
        if len(matches) != 1:
            raise UserError(f"{len(matches) or 'No'} images are called {row['file_name']!r}. Add the column image_key.")
        keys.extend(matches)
    return keys


def peak_prefix(columns: Collection[str], pole: str | None, whole: bool) -> str | None:
    """Which columns hold the peak: those that start with peak, max or min."""
    if pole not in (None, *POLES):
        raise UserError(f"The pole is max or min, not {pole!r}.")
    pairs = [("peak_x", "peak_y"), *((f"{prefix}_row", f"{prefix}_col") for prefix in ("peak", *POLES))]
    present = [first.partition("_")[0] for first, second in pairs if first in columns and second in columns]
    if pole in present:
        return pole
    if "peak" in present:
        return "peak"
    if pole is None and len(present) == 2:
        raise UserError("These rows hold both peaks. Say which to draw with --pole max or --pole min.")
    if pole is None and present:
        return present[0]
    for pair in pairs:
        if (pair[0] in columns) != (pair[1] in columns):
            raise UserError(
                f"A sheet needs the column {pair[pair[0] in columns]}, to go with {pair[pair[1] in columns]}."
            )
    if whole and pole is None:
        return None
    needed = (
        f"{pole}_row and {pole}_col" if pole else "peak_x and peak_y, or max_row and max_col, or min_row and min_col"
    )
    raise UserError(f"A sheet needs the columns {needed}. To draw pictures with no peak, use --whole.")


def matching_place(row: Row, cell: tuple[int, int, int], candidates: list[Row], by_cell: bool) -> Row:
    """A cell means a pixel only in a known scan and layer. Rows may leave those out where just one is possible."""
    for column in ("scan", "layer") if by_cell else ("scan",):
        candidates = [place for place in candidates if row.get(column) in (None, place[column])]
        if by_cell and len({place[column] for place in candidates}) > 1:
            raise UserError(
                f"A sheet needs the column {column} here, since image {cell[0]} is in more than one {column}."
            )
    if not candidates:
        named = "".join(f" in {column} {row[column]!r}" for column in ("scan", "layer") if row.get(column))
        raise UserError(f"The index has no image with image_key {cell[0]}{named}.")
    place = candidates[0]
    if not (0 <= cell[1] < place["grid_rows"] and 0 <= cell[2] < place["grid_cols"]):
        raise UserError(f"Row {cell[1]}, column {cell[2]} is outside the grid of {place['layer']}.")
    return place

"""The maps of some units on one picture or text, as a page."""

from collections.abc import Sequence

from PIL import Image

from actdb.render.crops import Frame, cut
from actdb.render.excerpts import Excerpt, cut_pieces
from actdb.render.heat import heat_grid, heated
from actdb.render.layout import Caption, Page, draw_page
from actdb.render.sheets import short_number
from actdb.render.text_layout import draw_text_page
from actdb.render.tiles import Row, Tile

SIDE = 320


def draw_trials(trials: Sequence[Row], layers: Sequence[Row], seen: Row) -> Image.Image:
    """`seen` is the scan's row, with the `picture` or the `text` that its model was given."""
    scales = [max(map(abs, trial["map"])) for trial in trials]
    captions = [
        Caption(f"#{trial['max_rank']:,}", short_number(trial["max_value"]), trial["unit"], "", "", "")
        for trial in trials
    ]

    def page[Cell](cells: list[Cell]) -> Page[Cell]:
        title, about = (
            ", ".join(trial["unit"] for trial in trials),
            f"with its rank among {trials[0]['inputs']:,} in the scan {seen['name']}",
        )
        return Page(title, about, list(zip(cells, captions, strict=True)), True, None if scales[1:] else scales[0])

    if "text" in seen:
        excerpts = [
            Excerpt({}, seen, trial["max_position"], trial["max_value"], trial["map"], True, scale)
            for trial, scale in zip(trials, scales, strict=True)
        ]
        for excerpt in excerpts:
            cut_pieces(excerpt)
        return draw_text_page(page(excerpts), whole=True)
    width, height = seen["picture"].size
    side, pictures = max(width, height), []
    frame = Frame((width - side) / 2, (height - side) / 2, SIDE / side)
    for trial, layer, scale in zip(trials, layers, scales, strict=True):
        picture = cut(seen["picture"], (0, 0, width, height), frame, SIDE)
        if layer["centres"] != "none":
            heat = layer | {"map": trial["map"], "scale": scale, "input_width": width, "input_height": height}
            picture = heated(
                picture, cut(*heat_grid(Tile({}, {}, "", None, (0, 0, width, height), None, heat)), frame, SIDE)
            )
        pictures.append(picture)
    return draw_page(page(pictures), 4, SIDE)

"""The pages by name, which is also their address and their template. The SQL page has routes of its own."""

from actdb.explorer.pages import bigrams, find, home, image, layer, passage, sql, unit  # noqa: F401  Workers load sql too.

PAGES = {
    "home": home.page,
    "find": find.page,
    "layer": layer.page,
    "unit": unit.page,
    "image": image.page,
    "passage": passage.page,
    "bigrams": bigrams.page,
}

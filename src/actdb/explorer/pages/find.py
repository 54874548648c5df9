"""The search box: a unit, a layer, a category, a file name, words of a note, a phrase, or a colleague's link."""

import re
from urllib.parse import parse_qsl, urlsplit

from actdb.errors import nearest
from actdb.explorer.cards import LAYERS
from actdb.explorer.panels import Args, Context, Panel, fetch_all
from actdb.explorer.wording import list_text
from actdb.index.connection import Connection
from actdb.index.resolver import scanned_layers, unit_parts
from actdb.index.shown_sql import as_sql, call

MOST = 30
LINK = re.compile(r"http://(?:127\.0\.0\.1|localhost)(?::\d+)?/(layer|unit|image|passage|bigrams|sql)\?.*", re.DOTALL)


def page(connection: Connection, args: Args) -> Context:
    typed = args.get("q", "")
    text = typed.strip()
    if not text:
        return {"redirect": ("home", {})}
    if link := LINK.fullmatch(text):
        return {"redirect": (link[1], dict(parse_qsl(urlsplit(text).query)))}
    wanted = f"lower(nfc_normalize({as_sql(text)}))"
    found = fetch_all(
        connection,
        layers=LAYERS,
        runs="SELECT run FROM runs ORDER BY is_default DESC, created_at LIMIT 1",
        categories="SELECT dataset, category, images FROM categories WHERE images > 0 ORDER BY images DESC, category",
        files=f"FROM images WHERE is_current AND contains(lower(nfc_normalize(file_name)), {wanted})\n"
        f"ORDER BY file_name LIMIT {MOST}",
        documents="SELECT document, min(passage_key) AS passage_key, count(DISTINCT passage_key) AS passages\n"
        f"FROM passages WHERE contains(lower(nfc_normalize(document)), {wanted}) GROUP BY document_key, document\n"
        f"ORDER BY document LIMIT {MOST}",
        notes=f"{call('search_notes', text)} LIMIT {MOST}",
    )
    layers, runs = found["layers"].rows, found["runs"].rows
    name, channel = unit_parts(connection, text)
    is_unit = channel is not None
    named = scanned_layers(connection, name if is_unit else text, branches=is_unit)
    if is_unit and layers and (named or not runs or not name.isdecimal()):
        return {"redirect": ("unit", {"unit": text, "scan": named[0][0] if named else layers[0]["scan"]})}
    if text.isascii() and text.isdecimal() and len(layers) == 1 and len(text) < 6 and int(text) < layers[0]["channels"]:
        return {"redirect": ("unit", {"unit": f"{layers[0]['layer']}:{text}", "scan": layers[0]["scan"]})}
    if named:
        return {"redirect": ("layer", {"layer": named[0][1], "scan": named[0][0]})}

    known = found["categories"].rows
    exact = [row for row in known if row["category"].lower() == text.lower()]
    categories = exact or [row for row in known if text.lower() in row["category"].lower()][:MOST]
    for row in categories:
        row["layers"] = [layer for layer in layers if layer["dataset"] == row["dataset"]]
    found["categories"] = Panel(found["categories"].sql, [row for row in categories if row["layers"]])
    found |= fetch_all(connection, phrases=call("phrase_tokens", typed.rstrip(), **runs[0]) if runs else None)

    kinds = {kind for kind in ("categories", "files", "documents", "notes", "phrases") if found[kind].rows}
    if exact and "categories" in kinds and "notes" not in kinds and len(exact) == len(exact[0]["layers"]) == 1:
        [layer] = exact[0]["layers"]
        return {
            "redirect": (
                "layer",
                {"layer": layer["layer"], "scan": layer["scan"], "prefers": list_text([exact[0]["category"]])},
            )
        }
    if kinds == {"phrases"}:
        return {"redirect": ("bigrams", {"phrase": typed, **runs[0]})}
    if kinds == {"files"} and len(found["files"].rows) == 1:
        return {"redirect": ("image", {"key": found["files"].rows[0]["image_key"]})}
    if kinds == {"documents"} and len(found["documents"].rows) == 1:
        return {"redirect": ("passage", {"key": found["documents"].rows[0]["passage_key"]})}
    return found | {
        "text": text,
        "kinds": kinds,
        "most": MOST,
        "near": nearest(text, (row["category"] for row in known)),
    }

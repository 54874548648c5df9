"""Sheets as files: a PNG or JPEG for each page, or one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from actdb.errors import UserError
from actdb.files import replacing
from actdb.messages import printable
from actdb.render.sheets import Sheet

JPEG: dict[str, Any] = {"format": "JPEG", "quality": 92, "subsampling": 0}
PNG: dict[str, Any] = {"format": "PNG", "compress_level": 1}  # Higher levels take thrice the time for a tenth less.
ENCODINGS = {".png": PNG, ".jpg": JPEG, ".jpeg": JPEG}
HTML_SUFFIXES = (".html", ".htm")
TEMPLATES = Path(__file__).parent / "templates"


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (*ENCODINGS, *HTML_SUFFIXES):
        raise UserError(f"A sheet is a .png, .jpg or .html file, and {path.name} is none of those.")


def page_path(path: Path, number: int) -> Path:
    return path if number == 1 else path.with_stem(f"{path.stem}-{number}")


def write_sheet(sheet: Sheet, path: Path) -> list[Path]:
    """Return the files written: sheet.png, sheet-2.png and so on."""
    if path.suffix.lower() in HTML_SUFFIXES:
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(templates().get_template("sheet.html").generate(sheet=sheet))
        return [path]
    paths = [page_path(path, number) for number in range(1, sheet.pages + 1)]
    for number, page in enumerate(paths, 1):
        with replacing(page) as draft:
            sheet.picture(number).save(draft, **ENCODINGS[path.suffix.lower()])
    return paths


def data_uri(picture: Image.Image, lossless: bool = False) -> str:
    file = io.BytesIO()
    picture.save(file, **(PNG if lossless else JPEG))
    return f"data:image/{'png' if lossless else 'jpeg'};base64,{base64.b64encode(file.getvalue()).decode()}"


def templates() -> Any:
    """The Jinja environment of render/templates, which escapes every value."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(TEMPLATES)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"data_uri": data_uri, "printable": printable}
    return environment

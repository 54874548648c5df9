"""Picture files, in a folder or an archive, as upright RGB. Scans and sheets both read originals through here."""

import hashlib
import io
import struct
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

from PIL import Image, PngImagePlugin, UnidentifiedImageError

from actdb.archives import Unreadable, check_size, open_archive, shard_and_name

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"]
SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".webp",
    ".avif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".heic",
    ".heif",
}
MAX_PIXELS = 300_000_000
HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
SHARDS_KEPT = 4
MAX_ASPECT = 200  # Resizing the short side up makes the long side enormous.
LARGE_PIXELS = 40_000_000
ORIENTATION_TAG = 0x0112
BACKDROP = "white"
MAX_METADATA_BYTES = 256_000_000
FULL_RANGE = 0  # In place of the value that is white: 65,535 for whole numbers, and 1 for floating point.
DIM_SHARE = 1 / 4  # A deep picture that stays under this may well have 14 bits or fewer.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit is below a 200-megapixel phone photograph. Ours is checked before anything is decoded.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# An editor's history or a colour profile can pass Pillow's limit of a megabyte.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_BYTES)
PngImagePlugin.MAX_TEXT_MEMORY = max(PngImagePlugin.MAX_TEXT_MEMORY, MAX_METADATA_BYTES)

decoding_large = Lock()


class UnknownRange(Exception):
    """A deep picture uses little of its range. The argument is its highest value."""


class PictureFiles:
    """The files under a folder, in an archive, or in a folder's archives. Threads may share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.turn, self.archive = Lock(), lru_cache(SHARDS_KEPT)(open_archive)

    def read(self, file_name: str) -> bytes:
        if found := shard_and_name(self.root, file_name):
            with self.turn:
                archive = self.archive(found[0])
            return archive.read(found[1])
        path = self.root / file_name
        check_size(path.stat().st_size)
        if not path.is_file():
            raise Unreadable("it is not an ordinary file")
        return path.read_bytes()

    def read_if(self, file_name: str, sha256: str) -> bytes | None:
        """The file's bytes, if it is there and is the one that was scanned."""
        try:
            contents = self.read(file_name)
        except OSError, KeyError, Unreadable:
            return None
        return contents if hashlib.sha256(contents).hexdigest() == sha256 else None


def open_picture(contents: bytes) -> Image.Image:
    """Read only the header, and refuse what would take too much memory."""
    too_large = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels"
    if not contents:
        raise Unreadable("the file is empty")
    formats = FORMATS + heif_format() if contents[4:12] in HEIF_BRANDS else FORMATS
    try:
        # Naming the formats keeps files away from the plugins that run other programs.
        picture = Image.open(io.BytesIO(contents), formats=formats)
    except UnidentifiedImageError:
        raise Unreadable(f"it is none of {', '.join(FORMATS)}") from None
    except Image.DecompressionBombError:
        raise Unreadable(too_large) from None
    except Exception as error:
        raise Unreadable(f"it is damaged: {error}") from error
    if picture.width * picture.height > MAX_PIXELS:
        raise Unreadable(too_large)
    if max(picture.size) > MAX_ASPECT * min(picture.size):
        raise Unreadable(f"at {picture.width} x {picture.height}, it is past the limit of {MAX_ASPECT} to 1")
    return picture


@cache
def heif_format() -> list[str]:
    """Its decoder comes with the ingest extra. Without that, a sheet uses the picture's preview."""
    try:
        from pi_heif import register_heif_opener
    except ImportError:
        return []
    register_heif_opener()
    return ["HEIF"]


def memory_turn(picture: Image.Image) -> AbstractContextManager[object]:
    """Hold this while the picture is at full size, so that only one huge picture is in memory at a time."""
    return decoding_large if picture.width * picture.height > LARGE_PIXELS else nullcontext()


def upright_rgb(picture: Image.Image, white: float | None = FULL_RANGE) -> tuple[Image.Image, int]:
    """The first frame as people see it, and the EXIF orientation that it was stored in.

    `white` is for greys of more than 8 bits. With None, one that looks dim at its full range raises UnknownRange.
    """
    try:
        orientation = stored_orientation(picture)  # Before loading, which turns a TIFF and forgets this.
        picture.load()
        # Pillow's exif_transpose also rewrites the other tags, and fails on odd ones.
        is_turned = orientation in UPRIGHT and picture.format != "TIFF"
        return as_rgb(picture.transpose(UPRIGHT[orientation]) if is_turned else picture, white), orientation
    except MemoryError, Unreadable, UnknownRange:
        raise
    except Exception as error:  # Each decoder fails in its own way.
        raise Unreadable(f"it is damaged: {error}") from error


def stored_orientation(picture: Image.Image) -> int:
    """Tags that cannot be read say nothing, as in a viewer, and the pixels may still be good."""
    try:
        orientation = picture.getexif().get(ORIENTATION_TAG)
    except SyntaxError, TypeError, ValueError, struct.error:
        return 1
    return int(orientation) if orientation is not None and orientation in range(1, 9) else 1


def as_rgb(picture: Image.Image, white: float | None) -> Image.Image:
    if picture.mode.startswith("I") or picture.mode == "F":
        picture = as_8_bit(picture, white)
    if picture.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", picture.size, BACKDROP), picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def as_8_bit(picture: Image.Image, white: float | None) -> Image.Image:
    """Scale deep greys, which Pillow's convert would clip."""
    import numpy as np

    values = np.asarray(picture)
    if white is None and picture.mode != "F" and values.min() >= 0 and 0 < values.max() < DIM_SHARE * 65535:
        raise UnknownRange(int(values.max()))
    white = white or (1.0 if picture.mode == "F" else 65535.0)
    if not (values.min() >= 0 and values.max() <= white):
        raise Unreadable(f"its values lie outside 0 to {white:g}, so which is white is unknown; --white says")
    grey = np.rint(np.multiply(values, 255 / white, dtype=np.float32)).astype(np.uint8)
    if "transparency" in picture.info:
        grey[values == picture.info["transparency"]] = 255
    return Image.fromarray(grey)

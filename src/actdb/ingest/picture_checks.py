"""Looking at many picture files with no model: their hashes, and whether they can be decoded."""

import hashlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from actdb.archives import Unreadable
from actdb.ingest.devices import cores
from actdb.pictures import FULL_RANGE, PictureFiles, memory_turn, open_picture, upright_rgb

FILES_AT_ONCE = 100


def file_hashes(root: Path, names: Collection[str]) -> dict[str, str | None]:
    """None for a file that cannot be read."""
    return examine(root, names, lambda contents: hashlib.sha256(contents).hexdigest())


def unreadable(root: Path, names: Collection[str], white: float | None) -> set[str]:
    def decode(contents: bytes) -> bool:
        with open_picture(contents) as picture, memory_turn(picture):
            return bool(upright_rgb(picture, white or FULL_RANGE))

    return {name for name, is_read in examine(root, names, decode).items() if not is_read}


def examine[Found](root: Path, names: Collection[str], look: Callable[[bytes], Found]) -> dict[str, Found | None]:
    if not names:  # Opening a large zip takes seconds.
        return {}
    files, listed = PictureFiles(root), list(names)

    def look_at(name: str) -> Found | None:
        try:
            return look(files.read(name))
        except OSError, KeyError, Unreadable:
            return None

    def look_from(start: int) -> dict[str, Found | None]:
        return {name: look_at(name) for name in listed[start : start + FILES_AT_ONCE]}

    with ThreadPoolExecutor(cores()) as pool:
        shares = pool.map(look_from, range(0, len(listed), FILES_AT_ONCE))
        return {name: found for share in shares for name, found in share.items()}

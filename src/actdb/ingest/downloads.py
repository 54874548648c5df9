"""Fetching published files once, checked against their hashes."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from actdb.errors import UserError
from actdb.files import cache_folder, file_sha256
from actdb.messages import progress

MEGABYTE = 10**6
FRUITLESS_TRIES = 3


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str  # Or its start.
    option: str  # Where a user who fetched the file by hand passes it.
    folder: Path | None = None  # Where it is kept, if not in actdb's cache.

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


INCEPTION5H = Download(
    "https://github.com/ProGamerGov/pytorch-old-tensorflow-models/raw/"
    "f8187b60fca8a3f5cfa541406dcbcefb80db5c78/inception5h.pth",
    "44f1f1e0734fa77edd0ab948c0d4d5c9ab6f4efce10b02d793fd14ab2d71a73b",
    "--weights",
)


def not_downloaded(name: str) -> UserError:
    return UserError(
        f"The index names {name}, which is not on this machine, and nothing is fetched because an index names it. "
        "If you trust it, add --download."
    )


def fetch(download: Download, may_download: bool = True) -> Path:
    """The cached file. ACTDB_MIRROR names a web folder to take it from in place of its home."""
    path = (download.folder or cache_folder()) / download.file_name

    def is_right(file: Path) -> bool:
        return file.is_file() and file_sha256(file).startswith(download.sha256)

    if is_right(path):
        return path
    if not may_download:
        raise not_downloaded(download.file_name)
    from filelock import FileLock

    mirror = os.environ.get("ACTDB_MIRROR")
    url = f"{mirror.rstrip('/')}/{download.file_name}" if mirror else download.url
    path.parent.mkdir(parents=True, exist_ok=True)
    part, lock = (path.with_name(f"{path.name}.{suffix}") for suffix in ("part", "lock"))
    with FileLock(lock):
        try:
            if is_right(path):  # Another process has just fetched it.
                return path
            cause = receive_all(url, part)
            if cause is None and is_right(part):
                return part.replace(path)
            if cause is None:
                part.unlink()
        finally:
            with suppress(OSError):
                lock.unlink()
    raise UserError(
        f"Could not download {url}: {cause or 'what came has the wrong SHA-256, so it was deleted'}.\n"
        f"Try again, or fetch {download.url} yourself and pass it with {download.option}."
    )


def receive_all(url: str, part: Path) -> str | None:
    """Go on for as long as each try gets further. Returns what went wrong. A later call starts from what has come."""
    import requests

    furthest, fruitless = size_of(part), 0
    while True:
        try:
            receive(url, part)
            return None
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            fruitless = 0 if size_of(part) > furthest else fruitless + 1
            furthest = max(furthest, size_of(part))
            if fruitless == FRUITLESS_TRIES or (status and status < 500):
                return f"the server answered {status}" if status else "the connection failed or broke"
            time.sleep(fruitless / 2)


def receive(url: str, part: Path) -> None:
    import requests

    headers = {"Range": f"bytes={size_of(part)}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=30) as reply:
        if reply.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:  # It had all come, which its hash will show.
            return
        reply.raise_for_status()
        megabytes = int(reply.headers.get("Content-Length", 0)) // MEGABYTE
        with (
            part.open("ab" if reply.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file,
            progress(f"Downloading {part.stem}", megabytes, "MB") as advance,
        ):
            for piece in reply.iter_content(MEGABYTE):
                file.write(piece)
                advance(len(piece) // MEGABYTE)


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0

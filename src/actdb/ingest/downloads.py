"""Fetching published files once, checked against their hashes."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from actdb.errors import UserError
from actdb.files import cache_folder
from actdb.messages import progress

MEGABYTE = 10**6


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    option: str  # Where a user who fetched the file by hand passes it.

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


INCEPTION5H = Download(
    "https://github.com/ProGamerGov/pytorch-old-tensorflow-models/raw/"
    "f8187b60fca8a3f5cfa541406dcbcefb80db5c78/inception5h.pth",
    "44f1f1e0734fa77edd0ab948c0d4d5c9ab6f4efce10b02d793fd14ab2d71a73b",
    "--weights",
)


class Meter(ExitStack):
    """Our progress display, in the shape of the bar that pooch drives."""

    def __init__(self, file_name: str) -> None:
        super().__init__()
        self.file_name, self.total, self.received, self.shown = file_name, 0, 0, 0

    def update(self, size: int) -> None:
        if not self.received:
            self.advance = self.enter_context(progress(f"Downloading {self.file_name}", self.total // MEGABYTE, "MB"))
        self.received += size
        if (megabytes := min(self.received, self.total) // MEGABYTE) > self.shown:
            self.advance(megabytes - self.shown)
            self.shown = megabytes

    def reset(self) -> None:
        pass


def not_downloaded(name: str) -> UserError:
    return UserError(
        f"The index names {name}, which is not on this machine, and nothing is fetched because an index names it. "
        "If you trust it, add --download."
    )


def fetch(download: Download, may_download: bool = True) -> Path:
    """The cached file. ACTDB_MIRROR names a web folder to take it from in place of its home."""
    if not may_download:
        if not (cached := cache_folder() / download.file_name).is_file():
            raise not_downloaded(download.file_name)
        return cached
    import pooch

    pooch.get_logger().setLevel("ERROR")
    mirror = os.environ.get("ACTDB_MIRROR")
    url = f"{mirror.rstrip('/')}/{download.file_name}" if mirror else download.url
    try:
        with Meter(download.file_name) as meter:
            downloader = pooch.HTTPDownloader(progressbar=meter, chunk_size=2**18, timeout=30)
            known_hash = f"sha256:{download.sha256}"
            return Path(pooch.retrieve(url, known_hash, download.file_name, cache_folder(), downloader=downloader))
    except (OSError, ValueError) as error:
        if "does not match the known hash" in str(error):
            cause = "what came has the wrong SHA-256, so it was deleted"
        elif getattr(error, "response", None) is not None:
            cause = f"the server answered {error.response.status_code}"  # type: ignore[union-attr]
        else:
            cause = getattr(error, "strerror", None) or "the connection failed or broke"
        raise UserError(
            f"Could not download {url}: {cause}.\n"
            f"Try again, or fetch {download.url} yourself and pass it with {download.option}."
        ) from None

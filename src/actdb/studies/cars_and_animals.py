"""The cars-and-animals study from nothing: download, ingest and report."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from actdb.errors import UserError, require_extra
from actdb.files import cache_folder, replacing
from actdb.index.connection import index_path
from actdb.index.questions import ask
from actdb.index.reading import reading
from actdb.ingest.downloads import INCEPTION5H, Download, fetch
from actdb.ingest.explain.attributions import ingest_attributions
from actdb.ingest.images import ingest_images
from actdb.ingest.listing import list_pictures
from actdb.ingest.models.identity import identify
from actdb.ingest.weights import ingest_weights
from actdb.messages import say
from actdb.studies.report import checked_output, report
from actdb.studies.shapes import ingest_shapes

MODEL = "inceptionv1-lucent"
INSTANCES = "instances_val2017.json"
MAX_INSTANCES_BYTES = 1_000_000_000  # Fifty times the real file.
COCO_FILE_NAME = re.compile(r"(^|/)\d{12}\.jpg$")

# COCO's own host has no certificate for HTTPS. This is its bucket.
COCO = "https://s3.amazonaws.com/images.cocodataset.org"
VAL2017 = Download(
    f"{COCO}/zips/val2017.zip", "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05", "--photos"
)
ANNOTATIONS = Download(
    f"{COCO}/annotations/annotations_trainval2017.zip",
    "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
    "--labels",
)

Place = str | os.PathLike[str]


def study(
    output: Place = "study.html",
    *,
    unit: str = "4e:55",
    weights: Place | None = None,
    photos: Place | None = None,
    labels: Place | None = None,
    groups: Sequence[str] | str = (),
    attributions: bool = True,
    scan: str | None = None,
    device: str = "auto",
    db: Place | None = None,
) -> Path:
    """Do what `actdb study` does, and return the report's path. Whatever was done before is not done again."""
    require_extra("ingest", "torch", "requests")
    index = index_path(db)
    path = checked_output(output, index)
    if labels and not Path(labels).expanduser().exists():
        raise UserError(f"There are no labels at {labels}.")
    is_coco = photos is None or any(map(COCO_FILE_NAME.search, list_pictures(photos).stamps))
    say(f"The study ran {MODEL}, whose response norm is not that of Google's graph, so this runs it too.")
    weights = weights or fetch(INCEPTION5H)
    layer = checked_layer(unit, weights)  # Before the long downloads.
    labels = labels or (fetch(ANNOTATIONS) if is_coco else None)
    labels = labels and unpacked(Path(labels).expanduser())
    scanned = ingest_images(
        photos or fetch(VAL2017),
        labels=labels,
        model=MODEL,
        weights=weights,
        layers=layer,
        scan=scan,
        device=device,
        db=index,
    )
    if groups:  # A mistyped one should not wait for the other ingests.
        with reading(index) as connection:
            ask(connection, "label_shares", {"unit": unit, "groups": groups, "scan": scanned.scan}).rows()
    ingest_weights(scan=scanned.scan, weights=weights, db=index)
    ingest_shapes(scan=scanned.scan, weights=weights, device=device, db=index)
    if attributions:
        ingest_attributions(unit, scan=scanned.scan, weights=weights, device=device, db=index)
    return report(unit, path, scan=scanned.scan, groups=groups, db=index)


def checked_layer(unit: str, weights: Place) -> str:
    from actdb.ingest.models.wiring import convolutions

    model = identify(MODEL, weights)
    given, _, channel = unit.rpartition(":")
    layer = model.layer_name(given)
    if not channel.strip().isdecimal() or all(c.place_of(layer, int(channel)) is None for c in convolutions(model)):
        raise UserError(
            f"InceptionV1 has no unit {unit!r}. "
            "`actdb layers inceptionv1` lists the layers and their channels; write LAYER:CHANNEL, as in 4e:55."
        )
    return layer


def unpacked(labels: Path) -> Path:
    """val2017's file out of COCO's annotations zip, kept in the cache. Any other labels are left as they are."""
    if labels.suffix.lower() != ".zip" or not labels.is_file():
        return labels
    try:
        with zipfile.ZipFile(labels) as archive:
            member = next((m for m in archive.infolist() if m.filename.rpartition("/")[2] == INSTANCES), None)
            if member is None:
                return labels
            if member.file_size > MAX_INSTANCES_BYTES:
                raise UserError(f"{INSTANCES} in {labels} is past the limit of {MAX_INSTANCES_BYTES:,} bytes.")
            path = cache_folder() / "annotations" / f"{member.file_size}-{member.CRC}" / INSTANCES
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as draft, draft.open("wb") as file, archive.open(member) as packed:
                    shutil.copyfileobj(packed, file)
            return path
    except zipfile.BadZipFile, zlib.error:
        raise UserError(f"{labels} is not a whole zip file. If it was a download, fetch it again.") from None

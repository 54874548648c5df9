"""Our figures beside those that the cars-and-animals study printed, where the two can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from actdb.files import fingerprint
from actdb.index.connection import records
from actdb.render.report_exhibits import Cell, Exhibit, Section, Subject, figure
from actdb.studies.report_sections import STUDY_GROUPS, probe_scans

TITLE = "Beside the published figures"
VERDICTS = {"same": "✓ same", "close": "≈ close", "different": "✗ different", "not measured": "not measured"}


@dataclass(frozen=True)
class Published:
    """What a study ran on, and what it printed. Inputs and readers are (channel, rank, weight)."""

    unit: str
    model: str
    is_inception5h: bool
    photographs: str
    file_names: str  # The fingerprint of their sorted names, without folders.
    summary: dict[str, float]
    label_shares: dict[int, tuple[float, ...]]  # For each of STUDY_GROUPS, then for none of them.
    best_of_the_rest: float
    labels_of_the_rest: dict[str, int]
    inputs: list[tuple[int, int, float]]
    readers: list[tuple[int, int, float]]
    shapes: dict[str, tuple[float, float]]


# fmt: off
CARS_AND_ANIMALS = Published(
    unit="mixed4e:55",
    model="inceptionv1-lucent",
    is_inception5h=True,
    photographs="the 5,000 of COCO val2017",
    file_names="96ca5a10a43932242cbf4343",
    summary={"median_max": 196, "p99_max": 766, "top": 1719, "bottom": -575},
    label_shares={
        20: (0.85, 0.10, 0.05, 0.00), 50: (0.66, 0.30, 0.04, 0.02),
        200: (0.27, 0.42, 0.07, 0.26), 500: (0.14, 0.38, 0.06, 0.44),
    },
    best_of_the_rest=877,
    labels_of_the_rest={
        "person": 21, "chair": 14, "bottle": 8, "cup": 8, "remote": 7,
        "tennis racket": 7, "sink": 7, "bed": 6, "tv": 6, "airplane": 6,
    },
    inputs=[
        (493, 1, 0.311), (511, 2, 0.128), (61, 3, 0.116), (352, 4, 0.102), (334, 5, 0.080),
        (383, 6, 0.079), (143, 7, 0.072), (477, 8, 0.068), (201, 15, 0.057),
    ],
    readers=[(94, 1, 0.100), (240, 2, 0.058), (81, 3, 0.057), (254, 4, 0.057), (102, 5, 0.057), (62, 6, 0.055)],
    shapes={
        "V": (54, -85), "triangle": (97, -100), "X": (148, -85), "square": (42, -125),
        "O": (44, -136), "disc": (16, -160), "blank": (0, -76),
    },
)
# fmt: on


class Figure(NamedTuple):
    """`digits` is how many decimals were printed, and `slack` how far past their rounding is still close."""

    name: str
    published: float
    ours: float | None
    digits: int = 0
    slack: float = 0

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not measured"
        past_rounding = abs(self.ours - self.published) - 0.5 * 10**-self.digits
        return "same" if past_rounding <= 1e-9 else "close" if past_rounding <= self.slack + 1e-9 else "different"


def activation(name: str, published: float, ours: float | None) -> Figure:
    """A GPU's default arithmetic, or another JPEG decoder, moves a value by a little."""
    return Figure(name, published, ours, 0, max(1, abs(published) / 100))


def obstacles(subject: Subject, published: Published) -> list[str]:
    """Why this report's figures are not of the same thing as the published ones."""
    scan, (layer, _, channel) = subject.scan, subject.unit.rpartition(":")
    held = records(
        subject.connection,
        "SELECT file_name FROM activations WHERE scan = ? AND layer = ? AND channel = ?",
        [scan["name"], layer, int(channel)],
    )
    names = sorted(row["file_name"].rpartition("/")[2] for row in held)
    checks = {
        f"the unit is {subject.unit}, not {published.unit}": subject.unit == published.unit,
        f"the model is {scan['model']}, not {published.model}": scan["model"] == published.model,
        "the weights are not inception5h": bool(scan["is_inception5h"]) == published.is_inception5h,
        f"the {len(names):,} images are not {published.photographs}": fingerprint(names) == published.file_names,
    }
    return [reason for reason, holds in checks.items() if not holds]


def measured(subject: Subject, published: Published) -> Iterator[tuple[Exhibit, list[Figure]]]:
    def ask(title: str, sql: str) -> Exhibit:
        return subject.ask(title, "", sql, is_half=True)

    def found(exhibit: Exhibit, column: str, **match: object) -> float | None:
        return next((row[column] for row in exhibit.rows if match.items() <= row.items()), None)

    summary = ask("The unit's range", subject.call("unit_summary"))
    yield summary, [activation(name, value, found(summary, name)) for name, value in published.summary.items()]

    excluded = "/".join(STUDY_GROUPS).split("/")
    best = ask("Best of the rest", subject.call("top_images", k=1, excluding=excluded))
    yield best, [activation("highest value", published.best_of_the_rest, found(best, "value"))]

    shares = ask("Label shares", subject.call("label_shares", STUDY_GROUPS, k=list(published.label_shares)))
    figures = [
        Figure(f"{label}, top {k}", share, found(shares, "share", k=k, label=label), 2, 1 / k)
        for k, row in published.label_shares.items()
        for label, share in zip((*STUDY_GROUPS, "none of these"), row, strict=True)
    ]
    yield shares, figures

    common = ask("Labels in the top 60 of the rest", subject.call("common_labels", n=None, excluding=excluded))
    figures = [
        Figure(label, count, found(common, "images", category=label) or (0 if common.rows else None), 0, 1)
        for label, count in published.labels_of_the_rest.items()
    ]
    yield common, figures

    for exhibit, printed in (
        (ask("Inputs", subject.call("unit_inputs", k=None)), published.inputs),
        (ask("Readers in the 1x1 branch", subject.call("unit_readers", k=None, branch="1x1")), published.readers),
    ):
        figures = [
            Figure(f"channel {channel}, {column}", value, found(exhibit, column, channel=channel), digits)
            for channel, rank, weight in printed
            for column, value, digits in (("weight", weight, 3), ("rank", rank, 0))
        ]
        yield exhibit, figures

    probe = next((scan["name"] for scan in probe_scans(subject) if scan["dataset"] == "shapes"), "shapes")
    shapes = ask("Shapes", subject.call("probe_responses", probe=probe))
    figures = [
        activation(f"{shape}, {column.replace('_', ' ')}", value, found(shapes, column, category=shape))
        for shape, means in published.shapes.items()
        for column, value in zip(("mean_max", "mean_min"), means, strict=True)
    ]
    yield shapes, figures


def comparison(subject: Subject, published: Published) -> tuple[Section, str]:
    """The section, and a sentence that sums it up."""
    if reasons := obstacles(subject, published):
        why = f"This cannot be compared with the cars-and-animals study's figures: {'; '.join(reasons)}."
        needs = f"They are of {published.unit} in {published.model} with inception5h, on {published.photographs}."
        return Section("published", TITLE, "", missing=f"{why} {needs} `actdb study` makes that report."), why
    exhibits, verdicts = [], []
    for exhibit, figures in measured(subject, published):
        exhibit.headings, exhibit.cells = ["", "published", "here", ""], list(map(figure_cells, figures))
        exhibits.append(exhibit)
        verdicts += [one.verdict for one in figures]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in VERDICTS if verdict in verdicts)
    tally = f"Of the {len(verdicts)} published figures: {counts}."
    text = (
        f"{tally} Same means equal once rounded as the study printed it. Close allows an activation a further 1% (at "
        "least 1), and a share or a count one image. Weights and ranks must be the same."
    )
    return Section("published", TITLE, text, exhibits), tally


def figure_cells(one: Figure) -> list[Cell]:
    ours = figure(one.ours, f".{one.digits + isinstance(one.ours, float)}f")
    published = figure(one.published, f".{one.digits}f")
    return [Cell(one.name), Cell(published, True), Cell(ours, True), Cell(VERDICTS[one.verdict], mark=one.verdict)]

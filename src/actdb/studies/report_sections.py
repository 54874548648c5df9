"""The sections of a unit's report: the cars-and-animals study, and the questions that follow from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from actdb.advice import command
from actdb.errors import UserError
from actdb.index.connection import records
from actdb.index.scans import scans
from actdb.render.panels import is_text, table_panels
from actdb.render.report_exhibits import (
    Exhibit,
    Row,
    Section,
    Subject,
    barred,
    figure,
    number,
    proper_tops,
    rank,
    unit_name,
    words,
)

STUDY_GROUPS = ("cat", "car/truck/bus", "dog")
MOST_GROUPS = 8


@dataclass(frozen=True)
class Groups:
    """Each group's name, as the saved queries take it, and its categories."""

    members: dict[str, list[str]]
    origin: str
    has_labels: bool = True

    @property
    def categories(self) -> list[str]:
        return [category for group in self.members.values() for category in group]


def choose_groups(subject: Subject, given: Sequence[str]) -> Groups:
    """Those given, or the study's where the labels have them, or else the categories that the unit prefers."""
    connection = subject.connection
    listed = records(connection, "SELECT category FROM categories WHERE dataset = ?", [subject.scan["dataset"]])
    known = {row["category"].lower() for row in listed}
    if len(given) > MOST_GROUPS:
        raise UserError(f"A report takes at most {MOST_GROUPS} groups.")
    if given:
        records(connection, subject.call("label_shares", list(given)))  # It names a category that does not exist.
        names, origin = [name.strip() for name in given], "The groups are the ones asked for."
    elif not known:
        return Groups({}, "", has_labels=False)
    elif known.issuperset("/".join(STUDY_GROUPS).split("/")):
        names, origin = list(STUDY_GROUPS), "The groups are the cars-and-animals study's; `--group` names others."
    else:
        best = records(connection, subject.call("unit_categories", k=3, pole="max", min_images=1))
        names = [row["category"] for row in best[:1] + [row for row in best[1:] if row["auroc"] > 0.5]]
        origin = "The groups are the categories that this unit prefers, so they flatter it; `--group` names others."
    return Groups({name: [name] if name.lower() in known else re.split("[/,]", name) for name in names}, origin)


def poles(subject: Subject) -> Section:
    text = "Each image gives the unit's highest and lowest value over the grid. A crop is centred on that place."
    if is_text(subject.layer):
        text = "Each passage gives the unit's highest and lowest value over its tokens. The lines meet at that token."
    elif subject.scan["is_inception5h"] is not None and subject.layer["basis"] == "channels":
        text += " Values are taken before the ReLU, which would hide the negative pole."
    exhibits = [
        subject.draw(title, "", subject.panel(name, k=40), heat=subject.layer["is_sparse"])
        for title, name in (("Highest values", "highest"), ("Lowest values", "lowest"))
    ]
    for exhibit in exhibits:
        if not exhibit.rows:
            exhibit.missing = "The unit has no peak at this pole: its values there lie at its floor."
    return Section("poles", "The two poles", text, exhibits)


def tables(subject: Subject) -> list[Section]:
    exhibits = [subject.table(panel) for panel in table_panels(subject.layer).values()]
    title = "Tokens and neighbours" if is_text(subject.layer) else "Neighbours"
    return [Section("tables", title, "", exhibits)] if exhibits else []


def labels(subject: Subject, groups: Groups) -> Section:
    title = f"What the top {subject.noun}s hold"
    if not groups.members:
        reason = f"No category is in some of these {subject.noun}s and known to be absent from others."
        if not groups.has_labels:
            labelling = command("ingest", "labels", "PATH", "--dataset", subject.scan["dataset"])
            reason = f"These {subject.noun}s have no labels. Add them with {labelling}."
        return Section("labels", title, "", missing=reason)
    shares = subject.ask(
        "Label shares",
        f"The share of the top {subject.noun}s that hold each group, among those checked for it. Groups may overlap. "
        "The last row is what chance gives.",
        subject.panel("shares", groups=list(groups.members)),
    )
    table = [
        {"among": f"top {size}"} | {f"of {row['label']}": row["share"] for row in shares.rows if row["k"] == k}
        for k, size in proper_tops(shares.rows).items()
    ]
    table.append({"among": "all checked"} | {f"of {row['label']}": row["base_rate"] for row in shares.rows})
    columns = {row["label"]: barred(f"of {row['label']}", ".1%", 1) for row in shares.rows}
    shares.tabulate({"": words("among")} | columns, table)

    preferred = [
        subject.ask(heading, text, subject.panel("preferred", pole=pole), is_half=True).tabulate(
            {
                "category": words("category"),
                "AUROC": barred("auroc", ".3f", 1),
                f"{subject.noun}s": number("images_with"),
            }
        )
        for heading, pole, text in (
            (
                "Categories that raise it",
                "max",
                f"An AUROC of 0.5 is no preference. A category needs 10 {subject.noun}s.",
            ),
            ("Categories that lower it", "min", f"The same for each {subject.noun}'s lowest value."),
        )
    ]
    under = subject.ask(
        "What is under the peak",
        "A category that is present need not be what the unit fired on. Of up to 200 top peaks in which a category's "
        "place is known, the share that lie on it, beside the share that its area alone would give.",
        subject.panel("under") + " LIMIT 6",
    ).tabulate(
        {
            "category": words("category"),
            "of": number("images"),
            "peaks on it": barred("peak_share", ".1%", beside="area_share"),
            "by area alone": barred("area_share", ".1%", beside="peak_share"),
            "ratio": number("lift", ".1f"),
        }
    )
    return Section("labels", title, groups.origin, [shares, *preferred, under])


def the_rest(subject: Subject, groups: Groups, summary: Row) -> Section:
    title = "Without those groups"
    if not groups.members:
        return Section("rest", title, "", missing=f"This needs labels that tell the {subject.noun}s apart, as above.")
    sheet = subject.draw("Highest values of the rest", "", subject.panel("highest", k=40, excluding=groups.categories))
    if sheet.rows:
        best = sheet.rows[0]["value"]
        sheet.text = (
            f"The best reaches {figure(best)}. Among all {subject.noun}s, the 99th percentile is "
            f"{figure(summary['p99_max'])} and the top {figure(summary['top'])}."
        )
    common = subject.ask(
        "Commonest labels in the top 60 of the rest", "", subject.panel("common", excluding=groups.categories)
    ).tabulate(
        {
            "category": words("category"),
            f"{subject.noun}s": number("images"),
            "share": barred("share", ".1%", beside="base_rate"),
            "in all the rest": barred("base_rate", ".1%", beside="share"),
        }
    )
    text = f"{subject.noun.capitalize()}s known to hold none of: {', '.join(groups.categories)}."
    return Section("rest", title, text, [sheet, common])


def whole_range(subject: Subject, groups: Groups) -> Section:
    histogram = subject.panel("histogram", groups=list(groups.members))
    samples = subject.panel("quantiles", quantiles=[0.99, 0.9, 0.5, 0.1], k=8)
    return Section(
        "range",
        "The whole range",
        f"A unit's top {subject.noun}s are only its far tail. These show the rest.",
        [
            subject.draw(f"Each {subject.noun}'s highest value", "", histogram),
            subject.draw("Samples by quantile", "", samples),
        ],
    )


def weights(subject: Subject) -> Section:
    title = "Inputs and readers"
    columns = {"rank": rank(), "unit": unit_name, "weight": barred("weight", "+.3f")}
    inputs = [
        subject.ask(heading, "", subject.panel("inputs", sign=sign), is_half=True).tabulate(columns)
        for heading, sign in (("Strongest inputs", "positive"), ("Most negative inputs", "negative"))
    ]
    if not inputs[0].rows:
        return Section("weights", title, "", missing=inputs[0].missing)
    first = inputs[0].rows[0]
    text = f"The unit reads the {first['out_of']} channels of {first['layer']}{by_way_of(first)}."
    paths = []
    if first["layer"].endswith("_bottleneck"):
        text += (
            f" It is in a {first['branch']} branch, so it has no direct weight from the block before: the bottleneck's "
            "ReLU lies between. Each weight here is the sum of a kernel."
        )
        paths = [bottleneck_paths(subject)]
    readers = subject.ask("Strongest readers", "", subject.panel("readers", k=6))
    by_branch = []
    for branch, row in {row["branch"]: row for row in readers.rows}.items():
        heading = f"Strongest readers: {branch or row['layer']}"
        about = f"They read the unit{by_way_of(row) or ' directly'}."
        by_branch.append(subject.ask(heading, about, subject.panel("readers", k=6, branch=branch), is_half=True))
    readers.missing = "No convolution reads this layer."
    readers_shown = [exhibit.tabulate(columns) for exhibit in by_branch] or [readers]
    return Section("weights", title, text, [*inputs, *paths, *readers_shown])


def by_way_of(row: Row) -> str:
    return "" if row["through"] == "direct" else f" through a {row['through'].replace(', ', ' and a ')}"


def bottleneck_paths(subject: Subject) -> Exhibit:
    return subject.ask(
        "Paths through the bottleneck",
        "A product holds only where that bottleneck channel is above zero.",
        subject.call("bottleneck_paths", k=8),
    ).tabulate(
        {
            "from": unit_name,
            "weight in": number("first_weight", "+.3f"),
            "bottleneck channel": number("bottleneck_channel"),
            "weight out": number("second_weight", "+.3f"),
            "product": barred("product", "+.3f"),
        }
    )


def probe_scans(subject: Subject) -> list[Row]:
    return [
        scan
        for scan in scans(subject.connection)
        if scan["is_probe"]
        and scan["model_fingerprint"] == subject.scan["model_fingerprint"]
        and scan["dataset"] != subject.scan["dataset"]
    ]


def probes(subject: Subject) -> Section:
    exhibits = []
    for probe in probe_scans(subject):
        sql = subject.call("probe_responses", probe=probe["name"]) + " LIMIT 60"
        table = subject.ask(f"Responses to {probe['dataset']}", "", sql).tabulate(
            {
                "category": words("category"),
                "images": number("images"),
                "mean max": barred("mean_max"),
                "percentile of max": number("max_percentile", ".1f"),
                "mean min": barred("mean_min"),
                "percentile of min": number("min_percentile", ".1f"),
            }
        )
        exhibits.append(table)
        if table.rows:
            table.text = "The 60 categories with the highest mean max." if len(table.rows) == 60 else ""
            best = subject.call("top_images", k=None, scan=probe["name"])
            best += "\nQUALIFY rank = min(rank) OVER (PARTITION BY categories[1]) ORDER BY rank LIMIT 16"
            exhibits.append(subject.draw("The strongest of each", "", best, whole=True, tile=128, columns=8))
    if not exhibits:
        shapes = command("ingest", "shapes", "--scan", subject.scan["name"])
        missing = f"No probe set was scanned with this model. Add the line drawings with {shapes}."
        return Section("probes", "Probes", "", missing=missing)
    text = (
        "Pictures chosen to test a guess. A percentile places the mean among this scan's images: near 100 for a max is "
        "strong excitation, and near 0 for a min is strong inhibition."
    )
    return Section("probes", "Probes", text, exhibits)

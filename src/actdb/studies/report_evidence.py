"""The sections of a report that come from running the model again: a unit's facets, what feeds it, and what it does."""

from actdb.advice import command
from actdb.index.shown_sql import as_sql
from actdb.messages import counted
from actdb.render.panels import is_text
from actdb.render.report_exhibits import (
    Cell,
    Column,
    Exhibit,
    Row,
    Section,
    Subject,
    barred,
    figure,
    number,
    rank,
    token,
    unit_name,
    words,
)
from actdb.studies.report_sections import Groups

STRONGEST = 50  # Inputs of each group whose attributions are compared.
SOURCES_DRAWN = 4


def listed(name: str) -> Column:
    return lambda row, _: Cell(", ".join(row[name]) or "–")


def facets(subject: Subject) -> Section:
    title, noun = "How many things it means", subject.noun
    table = subject.ask("Its facets", "", subject.panel("facets"))
    if not table.rows:
        again = command("ingest", "attributions", "--unit", subject.unit, "--scan", subject.scan["name"])
        return Section("facets", title, "", missing=f"To see its facets, what feeds it and what it does, run {again}.")
    total, first = sum(row["images"] for row in table.rows), table.rows[0]
    if table.rows[1:]:
        verdict = (
            f"Its top {counted(total, noun)} fall into {len(table.rows)} facets, which are fed by different inputs. "
            "A facet may be a meaning of its own, or only another view of the same thing: judge by what is drawn below."
        )
    elif first["silhouette"] is None:
        verdict = f"Its top {counted(total, noun)} are too few, or too alike, to split."
    else:
        verdict = f"Its top {counted(total, noun)} have one facet: no split both beats chance and has distinct inputs."
    table.text = (
        "The silhouette says how cleanly a group splits off, from 0 to 1. "
        "A single group reaches the figure for chance one time in a hundred."
    )
    columns = {"facet": number("facet"), f"{noun}s": number("images"), "labels": listed("labels")}
    columns |= {"own inputs": listed("own_inputs")} | (
        {"shared inputs": listed("shared_inputs")} if table.rows[1:] else {}
    )
    table.tabulate(columns | {"silhouette": number("silhouette", ".2f"), "chance": number("chance_silhouette", ".2f")})
    sheet = subject.draw("The strongest of each", "", subject.panel("facet_inputs"), heat=subject.has_grid, crop=0.7)
    return Section("facets", title, verdict, [sheet, table])


def attributions(subject: Subject, groups: Groups) -> Section:
    title, sql = "Why it fired", subject.panel("sources")
    overall = subject.ask("", "", sql)
    if not overall.rows:
        return Section("attributions", title, "", missing=overall.missing)
    first = overall.rows[0]
    overall.title = f"Inputs that add most at the top {first['images']} peaks"
    columns = {
        "unit": unit_name,
        "mean contribution": barred("mean_contribution"),
        "active in": number("active_share", ".0%"),
    }
    if first["weight"] is None:
        text = f"A contribution is the peak's gradient times a channel of {first['layer']}, summed over positions."
    else:
        text = (
            "A large weight on a silent channel does nothing. A contribution is weight times activation, at the peak."
        )
        text += " This unit's inputs are the channels of its branch's bottleneck." * first["layer"].endswith(
            "_bottleneck"
        )
        columns |= {"weight": number("weight", "+.3f"), "rank by weight": rank("weight_rank")}
    text += f" Together they come to {figure(first['accounted'], '.0%')} of these peaks."
    text += " The rest comes from biases, normalisation and whatever else is not linear." * (first["weight"] is None)
    if lacking := first["unattributed"]:
        source = ("--from", first["layer"]) if first["weight"] is None else ()
        again = command("ingest", "attributions", "--unit", subject.unit, *source, "--scan", subject.scan["name"])
        overall.text = f"{lacking:,} others of the top 200 have no attributions yet. Run {again}."
    compared = [two_groups(subject, groups)] if len(groups.members) > 1 else []
    return Section("attributions", title, text, [overall.tabulate(columns), sources(subject, overall.rows), *compared])


def sources(subject: Subject, rows: list[Row]) -> Exhibit:
    query, k = ("top_passages", 3) if is_text(subject.layer) else ("top_images", 8)
    scan, units = subject.scan["name"], [f"{row['layer']}:{row['channel']}" for row in rows[:SOURCES_DRAWN]]
    sql = "\nUNION ALL ".join(
        f"(SELECT *, {as_sql(unit)} AS input FROM {query}({as_sql(unit)}, k := {k}, scan := {as_sql(scan)}))"
        for unit in units
    )
    exhibit = subject.draw("What the first of those inputs fire on", "", sql, row_by="input")
    if not exhibit.rows:
        return Exhibit(exhibit.title, "", missing=f"To see this, scan the layer {rows[0]['layer']} too.")
    return exhibit


def two_groups(subject: Subject, groups: Groups) -> Exhibit:
    first, second = list(groups.members)[:2]
    sql = subject.call("compare_inputs", groups.members[first], groups.members[second], k=8, strongest=STRONGEST)
    exhibit = subject.ask(f"Do {first} and {second} come in through the same channels?", "", sql)
    if exhibit.rows:
        row = exhibit.rows[0]
        exhibit.text = (
            f"Mean contributions in the {row['first_images']} strongest {subject.noun}s with {first} and the "
            f"{row['second_images']} with {second}, none having both. Any two groups differ somewhat, so it is the "
            "facets above that say whether a difference beats chance."
        )
    return exhibit.tabulate(
        {
            "unit": unit_name,
            f"with {first}": barred("first_mean", beside="second_mean"),
            f"rank with {first}": rank("first_rank"),
            f"with {second}": barred("second_mean", beside="first_mean"),
            f"rank with {second}": rank("second_rank"),
        }
    )


def effects(subject: Subject) -> Section:
    title, output = "What it does", "token" if is_text(subject.layer) else "class"
    columns = {
        output: (token if is_text(subject.layer) else words)("output"),
        "probability": barred("probability_change", "+.1%"),
        "logit": number("logit_change", "+.2f"),
        f"from one {subject.noun}": number("largest_share", ".0%"),
    }
    exhibits = [
        subject.ask(f"It {effect}", "", subject.panel(f"effects_{effect}"), is_half=True).tabulate(columns)
        for effect in ("promotes", "suppresses")
    ]
    if not exhibits[0].rows:
        return Section("effects", title, "", missing=exhibits[0].missing)
    text = (
        f"The unit was set to 0 in its top {counted(exhibits[0].rows[0]['images'], subject.noun)}. These are the "
        "outputs whose probabilities it had been moving most, on average, "
        f"and the largest share of each move that comes from one {subject.noun}."
    )
    return Section("effects", title, text, exhibits)

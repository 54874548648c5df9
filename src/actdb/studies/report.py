"""One self-contained HTML report on a unit, from the index alone."""

import os
from collections.abc import Sequence
from pathlib import Path

from actdb.advice import advised, advising, default_index, naming_index
from actdb.errors import UserError
from actdb.files import check_output, replacing
from actdb.index.connection import Connection, index_path, records
from actdb.index.reading import reading
from actdb.index.resolver import find_scan
from actdb.messages import byte_size, say
from actdb.render.panels import is_text
from actdb.render.report_exhibits import Subject, figure
from actdb.render.sheet_files import HTML_SUFFIXES, templates
from actdb.studies import report_evidence as evidence
from actdb.studies import report_sections as sections
from actdb.studies.published import CARS_AND_ANIMALS, Published, comparison
from actdb.version import VERSION


def report(
    unit: str,
    output: str | os.PathLike[str] = "report.html",
    *,
    scan: str | None = None,
    groups: Sequence[str] | str = (),
    db: str | os.PathLike[str] | None = None,
) -> Path:
    """Do what `actdb report` does. A group is a category, or several joined by slashes."""
    index = index_path(db)
    path = checked_output(output, index)
    with reading(index) as connection:
        page, remarks = report_page(connection, unit, scan, [groups] if isinstance(groups, str) else groups)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    with advising(index):
        say("\n".join([*remarks, f"Wrote {path} ({byte_size(path.stat().st_size)})."]))
    return path


def checked_output(output: str | os.PathLike[str], index: Path) -> Path:
    path = Path(output).expanduser()
    check_output(path, index)
    if path.suffix.lower() not in HTML_SUFFIXES:
        raise UserError(f"A report is an .html file, and {path.name} is not. Pass -o report.html.")
    return path


def report_page(
    connection: Connection, unit: str, scan: str | None, groups: Sequence[str], published: Published = CARS_AND_ANIMALS
) -> tuple[str, list[str]]:
    """The page, and what to tell the user about it."""
    summary = records(connection, "FROM unit_summary(?, scan := ?::VARCHAR)", [unit, scan])[0]
    [layer] = records(connection, "FROM layers WHERE scan = ? AND layer = ?", [summary["scan"], summary["layer"]])
    subject = Subject(connection, find_scan(connection, layer["scan"]), f"{layer['layer']}:{summary['channel']}", layer)
    chosen = sections.choose_groups(subject, groups)
    beside_published, verdict = comparison(subject, published)
    own_channel = not is_text(layer) and layer["basis"] == "channels"
    is_inception = own_channel and subject.scan["is_inception5h"] is not None
    parts = [evidence.facets(subject)]
    if not (feeding := evidence.attributions(subject, chosen)).missing:
        parts += [feeding, evidence.effects(subject)]
    parts += [sections.poles(subject), *sections.tables(subject), sections.labels(subject, chosen)]
    parts += [sections.the_rest(subject, chosen, summary), sections.whole_range(subject, chosen)]
    parts += [sections.weights(subject)] if is_inception else []
    parts += [sections.probes(subject)] if own_channel else []
    parts += [beside_published] if is_inception else []
    [dataset] = records(connection, "FROM datasets WHERE dataset = ?", [subject.scan["dataset"]])
    page = templates().get_template("report.html")
    text = page.render(
        subject=subject,
        dataset=dataset,
        summary=summary,
        sections=parts,
        verdict=verdict,
        figure=figure,
        naming_index=lambda text: naming_index(text, (advised.get() or default_index()).name),  # A report travels.
        version=VERSION,
    )
    left_out = [
        f'"{part.title}" is empty. {part.missing}' for part in parts if part.missing and part is not beside_published
    ]
    return text, left_out + [verdict] * is_inception

"""Checking an index against itself, and a sample of it against its models."""

import os
from dataclasses import dataclass, field
from typing import Any

from actdb.advice import completed
from actdb.errors import UserError, nearest, require_extra
from actdb.index.connection import index_path
from actdb.index.consistency import problems
from actdb.index.reading import reading
from actdb.index.scans import scans
from actdb.index.summaries import wrong_summaries
from actdb.index.upkeep import names_of
from actdb.ingest.known_models import model_of_scan
from actdb.messages import counted


@dataclass
class Verdict:
    problems: list[str]
    recomputed: list[str] = field(default_factory=list)
    not_recomputed: list[str] = field(default_factory=list)


def verify(
    name: str | None = None,
    *,
    sample: int = 8,
    model: Any = None,
    weights: str | os.PathLike[str] | None = None,
    download: bool = False,
    db: str | os.PathLike[str] | None = None,
) -> Verdict:
    """Do what `actdb verify` does. `name` limits the recomputing to one scan or run.

    A model that the index names is fetched only if `download` is set.
    """
    path = index_path(db)
    with reading(path) as connection:
        all_scans, runs = {scan["name"]: scan for scan in scans(connection)}, names_of(connection, "run")
        if name is not None and name not in (*all_scans, *runs):
            raise UserError(f"No scan or run is called {name!r}. Nearest: {nearest(name, [*all_scans, *runs])}.")
        if damage := problems(connection):
            return Verdict([*damage[:-1], f"{damage[-1]} Drop what is damaged, and ingest it again."])
        wrong = wrong_summaries(connection)
        verdict = Verdict(
            [completed(f"A summary is wrong: {what}. `actdb upgrade` makes it afresh.") for what in wrong]
        )
    if not sample:
        return verdict
    for kind, each in [*(("scan", scan) for scan in all_scans), *(("run", run) for run in runs)]:
        if name not in (None, each):
            continue
        try:
            require_extra("ingest", "torch")
            if kind == "scan":
                scan, noun = all_scans[each], "passage" if all_scans[each]["kind"] == "text" else "image"
                if noun == "passage":
                    from actdb.ingest.text.check import recheck_text

                    count, found, left_out = recheck_text(path, scan, model, sample, download)
                else:
                    from actdb.ingest.scan_check import recheck_scan

                    its_model = model_of_scan(scan, model, weights, download)
                    count, found, left_out = recheck_scan(path, scan, its_model, sample, download)
                verdict.recomputed += [f"{counted(count, noun)} of the scan {each}"] * bool(count)
                verdict.not_recomputed += left_out
            else:
                from actdb.ingest.bigrams.run_check import recheck_run

                found = recheck_run(path, each, sample, download)
                verdict.recomputed.append(f"up to {counted(sample, 'pair')} of the run {each}")
            verdict.problems += found
        except UserError as reason:
            verdict.not_recomputed.append(f"the {kind} {each}. {reason}")
    return verdict

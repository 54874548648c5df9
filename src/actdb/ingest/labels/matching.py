"""Which of a dataset's pictures each name in a label file means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from actdb.errors import UserError

Parts = tuple[str, ...]
SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?[-_ ]?\d*", re.IGNORECASE)


class Claim(NamedTuple):
    name: str
    file_name: str
    dropped: Parts  # Leading folders that the name has and the picture does not.
    root_folders: int  # How many of the name's folders are those that hold the dataset.


@dataclass
class Matcher:
    """Matches whole trailing parts of paths: as written, then in any letter case, then for want of a suffix."""

    file_names: Sequence[str]
    root: Path
    notes: list[str] = field(default_factory=list)
    closest: int = 0  # The most root_folders of any claim so far.

    def match(self, names: Iterable[str], other_names: Mapping[str, str] | None = None) -> dict[str, str]:
        """Names to the dataset's file names. A name with no picture is left out, unless its other name has one."""
        names = list(names)
        found = self.match_among(names, self.file_names)
        others = {other: name for name, other in (other_names or {}).items() if name not in found}
        if others:
            second = self.match_among(list(others), self.unclaimed(self.file_names, found))
            found |= {others[other]: file_name for other, file_name in second.items()}
        if not found:
            example = f"It names {names[0]!r:.200}" if names else "It names no picture"
            theirs = f", and the pictures have names like {self.file_names[0]!r}" if self.file_names else ""
            raise UserError(f"none of its pictures is in {self.root}. {example}{theirs}. Are these the right labels?")
        return found

    def match_without_suffix(self, names: Iterable[str]) -> dict[str, str]:
        """For names that never have one, such as YOLO's. It is no error if none has a picture."""
        return self.match_among(list(names), self.file_names, rounds=[(as_is, no_suffix), (folded, folded_no_suffix)])

    def match_among(
        self,
        names: list[str],
        file_names: Sequence[str],
        rounds: Sequence[tuple[Callable[[str], str], Callable[[str], str]]] | None = None,
    ) -> dict[str, str]:
        found: dict[str, str] = {}
        for spell_name, spell_file in rounds or [(as_is, as_is), (folded, folded), (folded, folded_no_suffix)]:
            waiting, free = [name for name in names if name not in found], self.unclaimed(file_names, found)
            if waiting and free:
                claims = self.claims({name: parts_of(spell_name(name)) for name in waiting}, free, spell_file)
                found |= self.settle(claims)
        return found

    @staticmethod
    def unclaimed(file_names: Sequence[str], found: Mapping[str, str]) -> list[str]:
        taken = set(found.values())
        return [file_name for file_name in file_names if file_name not in taken]

    def claims(self, names: Mapping[str, Parts], file_names: list[str], spell: Callable[[str], str]) -> list[Claim]:
        whole: dict[Parts, list[str]] = defaultdict(list)
        endings: dict[Parts, list[str]] = defaultdict(list)
        for file_name in file_names:
            parts = parts_of(spell(file_name))
            whole[parts].append(file_name)
            for start in range(1, len(parts)):
                endings[parts[start:]].append(file_name)
        root = parts_of(folded(self.root.as_posix().removesuffix(".zip")))
        claims = []
        for name, parts in names.items():
            start, candidates = 0, whole.get(parts) or endings.get(parts)
            while not candidates and (start := start + 1) < len(parts):
                candidates = whole.get(parts[start:])
            if not candidates:
                continue
            shared = 0
            while shared < min(start, len(root)) and folded(parts[start - shared - 1]) == root[-shared - 1]:
                shared += 1
            if not is_other_split(parts[:start], root):
                if len(candidates) > 1:
                    raise UserError(
                        f"{name!r} could be {candidates[0]!r} or {candidates[1]!r}. "
                        "Give it its folder and suffix, or make each folder a dataset of its own."
                    )
                claims.append(Claim(name, candidates[0], parts[: start - shared], shared))
        return claims

    def settle(self, claims: list[Claim]) -> dict[str, str]:
        # If some names lead into the dataset's own folder, those that lead elsewhere mean other pictures.
        self.closest = max([self.closest, *(claim.root_folders for claim in claims)])
        rivals: dict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            if not claim.dropped or claim.root_folders == self.closest:
                rivals[claim.file_name].append(claim)
        found: dict[str, str] = {}
        for file_name, claimed in rivals.items():
            winners = [claim for claim in claimed if not claim.dropped] or claimed
            if other := next((claim for claim in winners if claim.dropped != winners[0].dropped), None):
                raise UserError(
                    f"{winners[0].name!r} and {other.name!r} could both be the picture {file_name!r}. "
                    "Write the names relative to the pictures' folder."
                )
            found |= {claim.name: file_name for claim in winners}
            if winners[0].dropped and not self.closest and not self.notes:
                self.notes.append(f"Leading folders were ignored: {winners[0].name!r} is taken to be {file_name!r}.")
        return found


def is_other_split(folders: Parts, root: Parts) -> bool:
    """train/001.jpg is not the 001.jpg in val/."""
    theirs, ours = ({m[1].lower() for part in path[-2:] if (m := SPLIT.fullmatch(part))} for path in (folders, root))
    return bool(theirs and ours and not theirs & ours)


def parts_of(name: str) -> Parts:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def as_is(name: str) -> str:
    return name


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def no_suffix(name: str) -> str:
    return re.sub(r"\.\w+$", "", name)


def folded_no_suffix(name: str) -> str:
    return no_suffix(folded(name))

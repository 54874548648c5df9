"""Mistakes that the user can put right, and the words for them."""

from collections.abc import Iterable
from importlib.util import find_spec


class UserError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""


class Unconfirmed(UserError):
    """The work would remove much, and the user has not said yes."""

    def __init__(self, loss: str) -> None:
        super().__init__(f"{loss} Nothing was changed. If you mean that, add --yes (in Python, yes=True).")
        self.loss = loss


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless every module is present. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise UserError(f"This needs the {extra} extra ({missing[0]} is not installed). Run: {install_command(extra)}")


def install_command(extra: str) -> str:
    """From wherever this actdb came, and at the same commit. pip records that."""
    import json
    import shlex
    from importlib.metadata import distributions

    records = (installed.read_text("direct_url.json") for installed in distributions(name="actdb"))
    origin = json.loads(next(records, None) or "{}")
    url, name = origin.get("url", ""), f"actdb[{extra}]"
    if vcs := origin.get("vcs_info"):
        wanted = [f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}"]
    elif origin.get("dir_info", {}).get("editable"):
        from urllib.request import url2pathname

        wanted = ["-e", f"{url2pathname(url.removeprefix('file://'))}[{extra}]"]
    else:
        wanted = [f"{name} @ {url}" if url else f".[{extra}]"]
    return shlex.join(["pip", "install", *wanted])


def nearest(name: str, choices: Iterable[str]) -> str:
    """The few choices most like a mistyped name, ready for a message."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    return ", ".join(by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0))

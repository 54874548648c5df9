"""The names that users give to datasets, scans and layers."""

from actdb.errors import UserError


def checked_name(name: str, option: str) -> str:
    if not name.strip() or name != name.strip() or "/" in name or not name.isprintable():
        raise UserError(
            f"{name!r} cannot be a name: it needs printable text, with no slash or outer space. Pass {option}."
        )
    return name

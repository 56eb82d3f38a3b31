"""Finding columns by name."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

from gmm.errors import DataError


def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(width))


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise DataError(f"two columns are named {twice!r}; rename one", column=twice)


def locate(wanted: str | Sequence[str] | None, names: Iterable[str]) -> list[int]:
    """Each wanted column's position among `names`: exactly, or else ignoring case and spacing."""
    if wanted is None:
        return []
    names, own = list(names), dict.fromkeys([wanted] if isinstance(wanted, str) else wanted)
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        if name not in own:
            loose.setdefault(fold_name(name), []).append(position)
    positions = []
    for column in own:
        found = exact.get(column) or loose.pop(fold_name(column), [])
        if len(found) > 1:
            rivals = " and ".join(repr(names[position]) for position in found[:3])
            raise DataError(f"columns {rivals} both match {column!r}", column=column)
        if not found:
            near = difflib.get_close_matches(column, [n[:200] for n in names if n not in own], n=1)
            hint = f"; the table has {near[0]!r}" if near else ""
            raise DataError(f"column {column!r} is absent{hint}", column=column)
        positions.append(found[0])
    return positions


def fold_name(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").replace("\ufeff", "").split())

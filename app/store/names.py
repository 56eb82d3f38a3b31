"""Names of models and aliases. A valid name is safe as a folder name and as a metric label."""

import re
from typing import NamedTuple, Self

from app.errors import InvalidError

LIVE = "live"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,63}")
NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


def check_name(name: str) -> str:
    return _check(name, NAME, "a model name: use up to 128", "a letter or digit")


def check_alias(alias: str) -> str:
    return _check(alias, ALIAS, "an alias: use up to 64", "a letter")


def _check(text: str, pattern: re.Pattern[str], rule: str, first: str) -> str:
    if not pattern.fullmatch(text):
        raise InvalidError(
            f"{text[:200]!r} is not {rule} letters, digits, '.', '_' and '-', starting with {first}"
        )
    return text


class Ref(NamedTuple):
    """`name`, `name@3` or `name@alias`."""

    name: str
    target: int | str

    @classmethod
    def parse(cls, text: str) -> Self:
        name, at, target = text.partition("@")
        check_name(name)
        if NUMBER.fullmatch(target):
            return cls(name, int(target))
        return cls(name, check_alias(target) if at else LIVE)

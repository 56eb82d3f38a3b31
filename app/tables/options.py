"""What a caller may say about a table, and how large one may be."""

import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from pydantic import Field

from app.errors import TooLargeError
from gmm.data.options import CellOptions
from gmm.errors import OptionError

MAX_OPTION_DEPTH = 8


class TableOptions(CellOptions):
    """How to read rows, and what each column is for."""

    features: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The columns to use; for rows without names, the name of each column.",
    )
    ignore: list[str] = Field(default=[], description="Columns to leave out.")
    numeric: list[str] = Field(default=[], description="Columns to use as numbers.")
    categorical: list[str] = Field(default=[], description="Columns to use as categories.")
    weight_column: str | None = Field(default=None, description="How often each row counts.")
    group_column: str | None = Field(
        default=None, description="Marks related rows, such as those of one customer."
    )
    id_column: str | None = Field(default=None, description="Echoed with the scores; no feature.")
    delimiter: Literal[",", ";", "\t", "|", " "] | None = Field(
        default=None, description="CSV: what separates cells. Default: read from the file."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None,
        description="The decimal mark of numbers in text. Default: read from the file.",
    )
    header: bool | None = Field(
        default=None,
        description="CSV: whether the first line is names. Default: read from the file.",
    )
    encoding: str | None = Field(
        default=None, description="Of a text file. Default: its Content-Type's charset, or UTF-8."
    )
    sheet: str | None = Field(default=None, description="xlsx: its name. Default: the first.")


@dataclass(frozen=True)
class Limits:
    """The most that one request may hold. Bytes count after decompression."""

    max_bytes: int = 2**30
    max_rows: int = 50_000_000
    max_columns: int = 2048

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLargeError(f"the rows unpack to more than the limit of {self.max_bytes} bytes")

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        if n_rows > self.max_rows:
            raise TooLargeError(f"the table has more than the limit of {self.max_rows} rows")
        if n_columns > self.max_columns:
            raise TooLargeError(f"the table has more than the limit of {self.max_columns} columns")


_NAME_LISTS = {"features", "ignore", "numeric", "categorical", "na_values"}
_TEXTS = {"delimiter", "decimal", "encoding", "sheet", "timezone", "other", "source"}


def query_options(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A query's options as the values that JSON would hold.

    A list is JSON, or separated by commas, or given by repeating its key. Names stay text.
    """
    values: dict[str, list[Any]] = {}
    for key, text in pairs:
        values.setdefault(key, []).append(_query_value(key, text))
    options = {}
    for key, given in values.items():
        items = [item for value in given for item in (value if type(value) is list else [value])]
        options[key] = items if len(given) > 1 or key in _NAME_LISTS else given[0]
    return check_depth(options)


def _query_value(key: str, text: str) -> Any:
    if key in _TEXTS or key.endswith("_column"):
        return text
    if key not in _NAME_LISTS:  # a bare key is a flag, and a query reads + as a space
        text = {"": "true", "k-means  ": "k-means++"}.get(text, text)
    if text.startswith(("[", "{")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    items = [item if key in _NAME_LISTS else _scalar(item) for item in text.split(",")]
    return items if len(items) > 1 else items[0]


def _scalar(text: str) -> Any:
    for parse in (orjson.loads, float):
        with suppress(ValueError):
            return parse(text.lower())
    return text


def without_nulls(options: Mapping[str, Any]) -> dict[str, Any]:
    """An option that is null has its default."""
    return {name: value for name, value in options.items() if value is not None}


def check_depth(options: dict[str, Any]) -> dict[str, Any]:
    """`options`, unless one is nested so deeply that walking it would overflow the stack."""
    for name, value in options.items():
        level = [value]
        for _ in range(MAX_OPTION_DEPTH):
            nests = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
            if not (level := [item for nest in nests for item in nest]):
                break
        else:
            raise OptionError(f"{reprlib.repr(name)}: nested more than {MAX_OPTION_DEPTH} deep")
    return options

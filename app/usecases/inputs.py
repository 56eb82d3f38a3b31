"""Options as people type them. Flags and form fields are both made from each one's definition."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from app import tables
from gmm.data.options import ColumnOptions
from gmm.options import StrictModel

_PERCENTAGE = re.compile(r"(\d*\.?\d+) ?%")
_FIRST_PAIR, _PAIR_SEPARATOR = re.compile(r"[^{,=]+="), re.compile(r",(?=[^,=]+=)")
_PLAIN_NAME = re.compile(r"\w([^,]*[^,\s])?")  # needs no JSON to stand in a list


@dataclass(frozen=True)
class Input:
    """One option, as a flag or a form's field."""

    name: str
    field: FieldInfo

    @property
    def default(self) -> str:
        return to_text(self.field.default)

    @property
    def choices(self) -> list[str]:
        """The words that it takes."""
        return list(dict.fromkeys(to_text(x) for x in self._accepted if type(x) in (str, bool)))

    @property
    def is_closed(self) -> bool:
        """Whether it takes nothing but its choices."""
        return all(type(x) in (str, bool) for x in self._accepted)

    @property
    def is_list(self) -> bool:
        """Whether commas part its items."""
        return list in self._accepted and str not in self._accepted

    def read(self, text: str) -> str:
        """`text` as a query would say it: 1% is 0.01, and a=b,c=d is a mapping."""
        if self.is_list and not text.startswith("["):
            text = ",".join(filter(None, map(str.strip, text.split(","))))
        if float in self._accepted:
            return _PERCENTAGE.sub(lambda found: str(Decimal(found[1]) / 100), text)
        if dict in self._accepted and _FIRST_PAIR.match(text):
            pairs = (pair.partition("=") for pair in _PAIR_SEPARATOR.split(text))
            return to_text({key.strip(): value.strip() for key, _, value in pairs})
        return text

    @property
    def _accepted(self) -> list[Any]:
        return list(_flatten(self.field.annotation))


def _flatten(annotation: Any) -> Iterator[Any]:
    """The types and the literal values that an annotation is made of."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is bool:
        yield from (True, False)
    elif origin is Literal:
        yield from parts
    elif origin is dict:
        yield dict
    elif origin is list:
        yield list
        yield from (item for item in _flatten(parts[0]) if item is not str)
    elif origin:
        for part in parts[:1] if origin is Annotated else parts:
            yield from _flatten(part)
    elif annotation is not type(None):
        yield annotation


def inputs_of(model: type[StrictModel], *, but: Iterable[str] = ()) -> dict[str, Input]:
    left_out = set(but)
    return {name: Input(name, x) for name, x in model.model_fields.items() if name not in left_out}


# What a column is for is said in training. All else about a table also bears on scoring it.
ROLES = inputs_of(ColumnOptions, but=tables.TableOptions.model_fields) | {
    name: inputs_of(tables.TableOptions)[name]
    for name in ("ignore", "numeric", "categorical", "weight_column", "group_column")
}
READING = inputs_of(tables.TableOptions, but=ROLES)


def to_text(value: Any) -> str:
    """An option's value as it would be typed."""
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, str):
        return value
    if type(value) is list and all(type(x) is str and _PLAIN_NAME.fullmatch(x) for x in value):
        return ",".join(value)
    return json.dumps(value, ensure_ascii=False)


def parse(typed: Iterable[tuple[str, str]], *models: type[StrictModel]) -> dict[str, Any]:
    """What was typed, as options, checked by the `models` that define them.

    A name may come again, to add to a list or a mapping.
    """
    known = {name: option for model in models for name, option in inputs_of(model).items()}
    options = tables.query_options(
        (name, known[name].read(text) if name in known else text) for name, text in typed
    )
    for name, value in options.items():
        if value and type(value) is list and all(type(item) is dict for item in value):
            options[name] = {key: item[key] for item in value for key in item}
    for model in models:
        model.parse({name: options[name] for name in options if name in model.model_fields})
    return options

"""Options that say what cells mean, and that give a column a role other than feature."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from gmm.data.cells import to_label
from gmm.options import StrictModel


def _spellings(given: Any) -> list[str]:
    return [to_label(cell) for cell in (given if isinstance(given, list) else [given])]


class CellOptions(StrictModel):
    na_values: Annotated[list[str], BeforeValidator(_spellings)] = Field(
        default=[],
        max_length=100,
        description="Further spellings of a missing cell, such as -200. A model keeps them.",
    )
    day_first: bool | None = Field(
        default=None, description="Whether 03/04/2024 is in April. Default: read from the dates."
    )


class ColumnOptions(CellOptions):
    time_column: str | None = Field(
        default=None, description="Each row's time: daily and weekly cycles become normal."
    )
    timezone: str = Field(
        default="UTC", description="IANA name of the cycles' clock, and of times without an offset."
    )
    entity_column: str | None = Field(
        default=None, description="Each row's host, product or customer, which gets its own level."
    )
    label_column: str | None = Field(
        default=None, description="True or 1 marks a known anomaly, which is not learned from."
    )

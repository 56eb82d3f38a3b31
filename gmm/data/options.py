"""The options that give a column a role other than feature."""

from pydantic import Field

from gmm.data.cell_options import CellOptions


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

"""The package's exception tree."""


class GMMError(ValueError):
    """Input that cannot be used. The message names the cause and, where there is one, a remedy."""


class OptionError(GMMError):
    """An option or a mixture's parameter is invalid."""


class DataError(GMMError):
    """The rows cannot be fitted or scored. `row` counts from 0, and a file's `line` from 1."""

    def __init__(
        self,
        message: str,
        row: int | None = None,
        column: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.row = row
        self.column = column
        self.line = line

    @classmethod
    def at(cls, row: int, column: str, why: str) -> "DataError":
        return cls(f"row {row}, column {column!r}: {why}", row, column)


class CollapseError(DataError):
    """A component's covariance became singular."""

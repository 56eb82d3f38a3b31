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
    def at(cls, row: int, column: str | None, why: str) -> "DataError":
        place = f"row {row}" if column is None else f"row {row}, column {column!r}"
        return cls(f"{place}: {why}", row, column)

    def moved(self, row: int, line: int | None) -> "DataError":
        """This fault of a row, told by where the row stands in a file."""
        place = f"line {line}, row {row}" if line else f"row {row}"
        return DataError(str(self).replace(f"row {self.row}", place, 1), row, self.column, line)


class CollapseError(DataError):
    """A component's covariance became singular."""

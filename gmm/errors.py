"""The package's exception tree."""


class GMMError(ValueError):
    """Input that cannot be used. The message names the cause and, where there is one, a remedy."""


class OptionError(GMMError):
    """An option or a mixture's parameter is invalid."""


class DataError(GMMError):
    """The rows cannot be fitted or scored. `row` counts from 0."""

    def __init__(self, message: str, row: int | None = None, column: str | None = None) -> None:
        super().__init__(message)
        self.row = row
        self.column = column


class CollapseError(DataError):
    """A component's covariance became singular."""

"""The one exception that the client raises."""

from collections.abc import Mapping
from typing import Any, Self


class ClientError(Exception):
    """A refused request or a failed job. `status` is None if the service was not reached.

    Where the service names the place at fault, `row` counts from 0 and a file's `line` from 1.
    """

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        row: int | None = None,
        column: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(detail)
        self.status, self.row, self.column, self.line = status, row, column, line

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> Self:
        place = map(problem.get, ("row", "column", "line"))
        return cls(problem["detail"], problem["status"], *place)

    def renumber(self, **offsets: int) -> None:
        """Count `row` and `line` among all rows, where the service saw only one batch."""
        for field, offset in offsets.items():
            if (local := getattr(self, field)) is not None:
                setattr(self, field, local + offset)
                self.args = (str(self).replace(f"{field} {local}", f"{field} {local + offset}", 1),)

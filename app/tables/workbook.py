"""An xlsx sheet as the CSV that a spreadsheet would save, so that titles and totals read alike."""

import csv
import functools
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from app.costs import IMPORT_SECONDS, spend
from app.errors import ServiceError
from app.tables.csv_table import CsvTable
from app.tables.dialect import sniff
from app.tables.options import Limits, TableOptions
from gmm.data.names import fold_name
from gmm.errors import DataError, GMMError, OptionError

_SHEET_ROWS = 2**20  # Excel's own limit
_TREE_BYTES = 30  # of memory for each byte of XML, in the worst case


@functools.cache
def _openpyxl() -> Any:
    """It streams. Calamine is faster, but allocates the rectangle that two far cells span."""
    spend(seconds=IMPORT_SECONDS)
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
    return openpyxl


def open_sheet(
    data: bytes, options: TableOptions, expected: Sequence[str], limits: Limits
) -> CsvTable:
    options = options.model_copy(update={"delimiter": ",", "decimal": options.decimal or "."})
    text = _to_csv(data, options, limits)
    return CsvTable(text, sniff(text, options, expected), limits)


def _to_csv(data: bytes, options: TableOptions, limits: Limits) -> bytes:
    """One line for each row of the sheet."""
    rows, size = [], 0
    try:
        for row in _rows(data, options.sheet, limits):
            cells = [_text(cell, options.decimal) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(cells)
            size += (length := sum(map(len, cells)))
            spend(12 * length + 100 * len(cells) + 500, 1e-7 * len(row) + 1e-8 * length)
            limits.check_bytes(size)
            limits.check_shape(len(rows) if cells else 0, len(cells))
            if len(rows) > _SHEET_ROWS:
                raise ValueError("a sheet has more rows than a spreadsheet can hold")
    except (ServiceError, GMMError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise DataError(f"the file is not a usable xlsx workbook: {str(error)[:200]}") from None
    width = max(map(len, rows), default=0)
    spend(3 * width * len(rows), 5e-8 * width * len(rows))
    limits.check_bytes(size + width * len(rows))
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    for cells in rows:  # as in pandas, an empty row between others is a row
        writer.writerow(cells + [""] * (width - len(cells)))
    return file.getvalue().encode(errors="replace")


def _rows(data: bytes, name: str | None, limits: Limits) -> Iterator[tuple[Any, ...]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:  # it never unpacks more than is declared
        unpacked = sum(part.file_size for part in archive.infolist())
    limits.check_bytes(unpacked)
    spend(_TREE_BYTES * unpacked, 3e-7 * unpacked)
    book = _openpyxl().load_workbook(
        io.BytesIO(data), read_only=True, data_only=True, keep_links=False
    )
    if name is None:
        found = [x for x in book.worksheets if x.sheet_state == "visible"]
    else:
        found = [x for x in book.worksheets if fold_name(x.title) == fold_name(name)]
    if not found:
        titles = ", ".join(repr(x.title) for x in book.worksheets[:20])
        raise OptionError(f"sheet: the workbook has no sheet {name!r}, but {titles}")
    found[0].reset_dimensions()  # which some writers get wrong
    yield from found[0].iter_rows(values_only=True)


def _text(cell: Any, decimal: str | None) -> str:
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    if isinstance(cell, float):  # with the mark of the numbers that were typed as text
        return str(cell).replace(".", decimal or ".")
    return "" if cell is None else " ".join(str(cell).splitlines())

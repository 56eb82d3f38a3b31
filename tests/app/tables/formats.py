"""A DataFrame in every format that has names."""

import io

from app import tables
from tests.support import rows

FORMATS = [*rows.NAMED_FORMATS, tables.XLSX]


def encode(frame, media_type):
    if media_type != tables.XLSX:
        return rows.encode(frame, media_type)
    frame.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()

"""Tables in each format that the service reads."""

import io
import json

import numpy as np
import pandas as pd

from app import tables


def encode(frame, media_type):
    """A DataFrame as pandas would write it."""
    if media_type == tables.CSV:
        return frame.to_csv(index=False).encode()
    if media_type == tables.PARQUET:
        return frame.to_parquet(index=False)
    records = frame.to_dict("records")
    if media_type == tables.JSON_LINES:
        return "\n".join(json.dumps(record, default=str) for record in records).encode()
    return json.dumps({"points": records}, default=str).encode()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def upload(rows, media_type=tables.CSV, **options):
    """Read a DataFrame, text or bytes."""
    body = encode(rows, media_type) if isinstance(rows, pd.DataFrame) else rows
    return tables.read(body.encode() if isinstance(body, str) else body, media_type, query=options)


NAMED_FORMATS = [tables.CSV, tables.JSON, tables.JSON_LINES, tables.PARQUET]

"""Media types and content encodings."""

import gzip
import io
import zlib
from collections.abc import Iterator
from email.message import Message
from functools import cache, lru_cache, partial
from typing import Any

from app.costs import IMPORT_SECONDS, spend
from app.errors import NotAcceptableError, UnsupportedMediaError
from app.tables.options import Limits
from app.tables.text import PIECE_BYTES
from gmm.errors import DataError

JSON = "application/json"
CSV = "text/csv"
JSON_LINES = "application/x-ndjson"
PARQUET = "application/vnd.apache.parquet"
NPY = "application/x-npy"
NPZ = "application/x-npz"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TEXT_TYPES = (JSON, CSV, JSON_LINES)
MEDIA_TYPES = (*TEXT_TYPES, PARQUET, NPY, XLSX)
RESULT_TYPES = (JSON, CSV, PARQUET, NPZ)
GZIP_MAGIC = b"\x1f\x8b"

# What clients send when nobody chose a type.
_UNSPECIFIC = ("", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain")
_SYNONYMS = {
    "application/csv": CSV,
    "application/vnd.ms-excel": CSV,  # what Windows calls a .csv file
    "text/tab-separated-values": CSV,
    "application/jsonl": JSON_LINES,
    "application/ndjson": JSON_LINES,
    "application/x-jsonlines": JSON_LINES,
    "application/x-parquet": PARQUET,
}


@lru_cache(maxsize=64)
def request_type(content_type: str) -> tuple[str, str | None]:
    """The media type, and the charset if one is declared."""
    name = content_type.partition(";")[0].strip().lower()
    name = JSON if name in _UNSPECIFIC or name.endswith("+json") else _SYNONYMS.get(name, name)
    if name not in MEDIA_TYPES:
        raise UnsupportedMediaError(f"cannot read {name!r}; send one of {', '.join(MEDIA_TYPES)}")
    header = Message()
    header["content-type"] = content_type
    return name, header.get_content_charset()


@lru_cache(maxsize=64)
def negotiate(accept: str) -> str:
    """The result type that an Accept header prefers."""
    qualities = {}
    for offer in (accept.strip() or "*/*").lower().replace(" ", "").split(","):
        name, *parameters = offer.split(";")
        # Qualities have one digit before the point, so they sort as text.
        qualities[name] = next((x[2:].rstrip("0.") for x in parameters if x.startswith("q=")), "1")
    offers = []
    for kind in RESULT_TYPES:  # each has the quality of the most specific range that covers it
        ranges = [x for x in (kind, kind.partition("/")[0] + "/*", "*/*") if x in qualities]
        if ranges and qualities[ranges[0]]:
            order = -list(qualities).index(ranges[0])
            offers.append(((qualities[ranges[0]], kind in qualities, order), kind))
    if not offers:
        raise NotAcceptableError(f"results come as {', '.join(RESULT_TYPES)}")
    return max(offers, key=lambda offer: offer[0])[1]


@cache
def parquet() -> Any:
    """The module for Parquet, which is loaded only when it is needed."""
    spend(seconds=IMPORT_SECONDS)
    from app.tables import parquet

    return parquet


def decompress(data: bytes, content_encoding: str, limits: Limits) -> bytes:
    """Undo `content_encoding`, stopping at the limit. A gzip file needs no header to say so."""
    encoding = content_encoding.strip().lower()
    if encoding in ("gzip", "x-gzip") or data.startswith(GZIP_MAGIC):
        spend(0, 2e-8 * len(data))
        pieces: Any = iter(partial(gzip.GzipFile(fileobj=io.BytesIO(data)).read, PIECE_BYTES), b"")
    elif encoding == "deflate":
        pieces = _inflated(data)
    elif encoding in ("", "identity"):
        return data
    else:
        raise UnsupportedMediaError(f"cannot unpack {encoding!r}; use gzip or deflate")
    unpacked = io.BytesIO()
    try:
        for piece in pieces:
            limits.check_bytes(unpacked.tell() + len(piece))
            spend(len(piece) * 9 // 8, 4e-9 * len(piece))
            unpacked.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"the body cannot be unpacked: {error}") from None
    return unpacked.getvalue()


def _inflated(data: bytes) -> Iterator[bytes]:
    stream, step = zlib.decompressobj(), PIECE_BYTES // 1024  # deflate packs 1,032 times at most
    for start in range(0, len(data), step):
        yield stream.decompress(data[start : start + step])
        if stream.eof:
            return
    raise EOFError("the stream is cut short")

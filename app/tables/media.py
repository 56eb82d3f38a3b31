"""Media types and content encodings."""

import gzip
import io
import zlib
from functools import lru_cache
from pathlib import PurePath

from app.errors import NotAcceptableError, UnsupportedMediaError
from app.tables.options import Limits
from gmm.errors import DataError

JSON = "application/json"
CSV = "text/csv"
JSON_LINES = "application/x-ndjson"
PARQUET = "application/vnd.apache.parquet"
NPY = "application/x-npy"
NPZ = "application/x-npz"
MEDIA_TYPES = (JSON, CSV, JSON_LINES, PARQUET, NPY)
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
_FILE_TYPES = {
    ".json": JSON,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".npy": NPY,
}


def media_type_of(filename: str) -> str:
    """A file's type by its extension, gzipped or not. CSV goes by many."""
    return _FILE_TYPES.get(PurePath(filename.lower().removesuffix(".gz")).suffix, CSV)


@lru_cache(maxsize=64)
def request_type(content_type: str) -> str:
    name = content_type.partition(";")[0].strip().lower()
    name = JSON if name in _UNSPECIFIC or name.endswith("+json") else _SYNONYMS.get(name, name)
    if name not in MEDIA_TYPES:
        raise UnsupportedMediaError(f"cannot read {name!r}; send one of {', '.join(MEDIA_TYPES)}")
    return name


@lru_cache(maxsize=64)
def negotiate(accept: str) -> str:
    """The result type that an Accept header prefers."""
    wildcards = {"": JSON, "*/*": JSON, "application/*": JSON, "text/*": CSV}
    offers = []
    for offer in accept.lower().replace(" ", "").split(","):
        name, *parameters = offer.split(";")
        # Qualities have one digit before the point, so they sort as text.
        quality = next((x[2:].rstrip("0.") for x in parameters if x.startswith("q=")), "1")
        if quality and (media_type := wildcards.get(name, name)) in RESULT_TYPES:
            offers.append((quality, name == media_type, media_type))
    if not offers:
        raise NotAcceptableError(f"results come as {', '.join(RESULT_TYPES)}")
    return max(offers, key=lambda offer: offer[:2])[2]


def decompress(data: bytes, content_encoding: str, limits: Limits) -> bytes:
    """Undo `content_encoding`, stopping at the limit. A gzip file needs no header to say so."""
    encoding = content_encoding.strip().lower()
    try:
        if encoding in ("gzip", "x-gzip") or data.startswith(GZIP_MAGIC):
            unpacked = io.BytesIO()
            with gzip.open(io.BytesIO(data)) as file:
                while unpacked.write(file.read(2**20)):
                    limits.check_bytes(unpacked.tell())
            return unpacked.getvalue()
        if encoding == "deflate":
            stream = zlib.decompressobj()
            data = stream.decompress(data, limits.max_bytes + 1)
            limits.check_bytes(len(data))
            if not stream.eof:
                raise EOFError("the stream is cut short")
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"the body cannot be unpacked: {error}") from None
    if encoding not in ("", "identity", "deflate"):
        raise UnsupportedMediaError(f"cannot unpack {encoding!r}; use gzip or deflate")
    return data

"""Text in the encoding that the caller declares, as UTF-8."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from app.costs import spend
from gmm.errors import DataError, OptionError

PIECE_BYTES = 2**18  # the most that a call which holds the GIL gets at a time


def is_utf8(encoding: str | None) -> bool:
    try:
        name = codecs.lookup(encoding or "utf-8").name
        if name not in ("idna", "punycode"):  # these are for host names, and slow
            return "".encode(name) == b"" and name == "utf-8"
    except (LookupError, ValueError):
        pass
    raise OptionError(f"encoding: {encoding!r} is no text encoding, such as windows-1252 or utf-16")


def transcoded(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    text = io.TextIOWrapper(stream, encoding, newline="")
    try:
        while piece := text.read(PIECE_BYTES).encode():
            spend(2 * len(piece), 3e-9 * len(piece))
            yield piece
    except UnicodeError:
        raise undecodable(str(encoding)) from None
    finally:
        text.detach()


def check_utf8(data: bytes, end: int, first_line: int = 1) -> None:
    """Refuse text that is not UTF-8 up to the byte `end`."""
    at = end if len(data) <= 4 * PIECE_BYTES and data.isascii() else 0
    try:
        while at < end:
            piece = memoryview(data)[at : min(at + PIECE_BYTES, end)]
            at += codecs.utf_8_decode(piece, None, at + len(piece) == end)[1]
    except UnicodeDecodeError as error:
        raise undecodable("UTF-8", first_line + data.count(b"\n", 0, at + error.start)) from None


def undecodable(encoding: str, line: int | None = None) -> DataError:
    return DataError(
        f"{f'line {line}' if line else 'the file'} is not {encoding} text; set the option encoding "
        "to the one that the file was saved in, such as windows-1252 or utf-16",
        line=line,
    )
